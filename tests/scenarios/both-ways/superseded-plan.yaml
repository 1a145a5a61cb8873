# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a changed variable supersedes the waiting plan
    given: {applyMethod: manual, resources: 0}
    timeline:
      - request: apply
      - until: {reason: AwaitingApproval}
      - change: variable/size
    expect:
      runs: [{phase: discarded}, {phase: awaiting-confirmation}]
      reason: AwaitingApproval
