shared:
  - &throttled "api error ThrottlingException: Rate exceeded"
  - &limited "api error RequestLimitExceeded: Request limit exceeded"

scenarios:
  - name: the same code three times stops the retries
    outcomes: [{error: *throttled, times: always}]
    timeline: [request: apply]
    expect: {runs: 3, status: Stalled, message: failed with ThrottlingException}
  - name: another code in between lets them go on
    outcomes: [{error: *throttled}, {error: *limited}, {error: *throttled}]
    timeline: [request: apply]
    expect: {runs: 4, status: Ready}
