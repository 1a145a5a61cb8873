# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:retry-budget
settings: {jitterPercent: 0, budgets: {throttled: 3, network: 2}}

cases:
  - name: other classes do not use up a class's budget
    step: retry
    given: {runs: {failures: {throttled: 3, network: 1}, tracked: {error: {class: network}}}}
    expect: {action: retry, after: 30s, reason: "network: retry 1 of 2"}
  - name: without counts, every attempt failed as the last did
    step: retry
    given: {runs: {attempts: 4, tracked: {error: {class: throttled}}}}
    expect: {action: hold, reason: the budget of 3 for throttled errors is spent}
  - name: the provider's hint outranks maxDelay
    step: retry
    given: {runs: {tracked: {error: {class: throttled, retryAfterSeconds: 2h}}}}
    expect: {action: retry, after: 2h, reason: that the provider asks for}
  - name: a shorter hint does not shorten the backoff
    step: retry
    given: {runs: {tracked: {error: {text: "Error: too many requests, retry after 5 seconds"}}}}
    expect: {action: retry, after: 1m}
  - name: a person's run is left to standard
    step: retry
    given: {runs: {tracked: {startedBy: person, error: {class: network}}}}
    expect: pass

scenarios:
  - name: each class backs off and is spent on its own, across a restart
    outcomes: [{fail: throttled}, {fail: network}, {fail: throttled}, {fail: network, times: always}]
    timeline: [request: apply, until: {run: 3, phase: failed}, restart]
    expect:
      runs: [{}, {after: 1m}, {after: 30s}, {after: 2m}, {after: 1m}]
      status: Stalled
      message: the budget of 2 for network errors is spent
  - name: the count goes past the twenty runs of the history
    settings: {budgets: {throttled: 24}, delay: 5m, maxDelay: 5m}
    outcomes: [{fail: throttled, times: always}]
    timeline: [request: apply]
    expect: {runs: 25, status: Stalled}
  - name: total limits all classes together
    settings: {total: 2}
    outcomes: [{fail: throttled}, {fail: network}, {fail: timeout}]
    timeline: [request: apply]
    expect: {runs: 3, message: the budget of 2 for all errors is spent}
  - name: a request gives a new budget
    outcomes: [{fail: network, times: 5}]
    timeline: [request: apply, until: {reason: RunFailed}, expect: {runs: 3}, request: apply]
    expect: {runs: 6, status: Ready}
  - name: so do new inputs
    given: {kind: Stack}
    outcomes: [{fail: network, times: 5}]
    timeline: [until: {reason: RunFailed}, expect: {runs: 3}, change: source]
    expect: {runs: 6, status: Ready}
  - name: the wait that an error asks for is kept
    outcomes: [{error: "Error: Status=429 Code=\"TooManyRequests\" Please try again after '600' seconds."}]
    timeline: [request: apply]
    expect: {runs: [{error: throttled}, {after: 10m}], status: Ready}
  - name: each run that vanishes counts once, as interrupted
    settings: {budgets: {interrupted: 2}}
    outcomes: [{vanish: planning, times: always}]
    timeline: [request: apply]
    expect: {runs: 3, message: interrupted errors is spent}
  - name: so does each destroy that leaves resources
    settings: {budgets: {leftovers: 2}}
    outcomes: [{leave: 1, times: always}]
    timeline: [delete]
    expect: {runs: 3, message: leftovers errors is spent}
