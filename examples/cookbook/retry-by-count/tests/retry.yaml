cases:
  - name: other classes do not spend a class's budget
    step: retry
    given: {runs: {tracked: {error: {class: network}}, failures: {throttled: 5, network: 2}}}
    expect: {action: retry, after: 1m}
  - name: a class with no budget is not retried
    step: retry
    given: {runs: {tracked: {error: {class: auth}}}}
    expect: {action: hold, reason: no retry is left for auth errors}
  - name: a person's run is left to the next policy
    step: retry
    given: {runs: {tracked: {startedBy: person, error: {class: throttled}}}}
    expect: pass

scenarios:
  - name: the third network error is the last
    outcomes: [{fail: network}, {fail: throttled}, {fail: network, times: always}]
    timeline: [request: apply]
    expect: {runs: 4, status: Stalled, message: no retry is left for network errors}
