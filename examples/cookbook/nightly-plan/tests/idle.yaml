scenarios:
  - name: two nights get two plans, although the operator restarts in the first
    timeline: [wait: 21h, restart]
    settle: 30h
    expect:
      runs:
        - {planOnly: true, trigger: scheduled, at: 20h..20h5m}
        - {planOnly: true, trigger: scheduled, at: 44h..44h5m}
