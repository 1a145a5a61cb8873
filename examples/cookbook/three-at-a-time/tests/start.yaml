scenarios:
  - name: a run waits for a place
    given: {fleet: {namespace: {running: 3}}}
    timeline:
      - request: apply
      - wait: 1h
      - expect: {runs: 0, message: three runs are at work}
      - fleet: {namespace: {running: 2}}
    expect: {runs: 1, status: Ready}
