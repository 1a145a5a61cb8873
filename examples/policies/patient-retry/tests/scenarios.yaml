# yaml-language-server: $schema=../../../../schemas/test.json
scenarios:
  - name: a throttled apply is retried until it succeeds
    outcomes:
      - {fail: throttled, times: 2}
    timeline:
      - request: apply
    expect:
      runs:
        - {phase: failed}
        - {phase: failed, after: 1m}
        - {phase: succeeded, after: 2m}
      status: Ready

  - name: a throttled destroy is retried, across a restart
    outcomes:
      - {fail: throttled, times: 2}
    timeline:
      - delete
      - until: {run: 2, phase: failed}
      - restart
    expect:
      runs:
        - {operation: destroy, phase: failed}
        - {operation: destroy, phase: failed, after: 1m}
        - {operation: destroy, phase: succeeded, after: 2m}
      status: Gone
      state: deleted

  - name: endless throttling ends in a hold
    outcomes:
      - {fail: throttled, times: always}
    timeline:
      - request: apply
    expect: {runs: 6, status: Stalled, message: still throttled}

  - name: another error holds the deletion until a person's destroy succeeds
    outcomes:
      - fail: auth
    timeline:
      - delete
      - wait: 1h
      - expect: {runs: 1, status: Stalled, state: kept}
      - start: destroy
    expect: {runs: 2, status: Gone, state: deleted}
