# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:retry-by-class
settings: {jitterPercent: 0}

cases:
  - name: by default up to a fifth is added to a delay
    settings: {}
    step: retry
    given: {seed: 7, runs: {tracked: {error: {class: throttled}}}}
    expect: {action: retry, after: 67s}
  - name: a person's run is left to standard
    step: retry
    given: {runs: {tracked: {startedBy: person, error: {class: network}}}}
    expect: pass

scenarios:
  - name: throttling is outlasted with doubling delays, across a restart
    outcomes: [{fail: throttled, times: 3}]
    timeline: [request: apply, until: {run: 2, phase: failed}, restart]
    expect: {runs: [{}, {after: 1m}, {after: 2m}, {after: 4m, phase: succeeded}], status: Ready}
  - name: a mistake in the code is not retried
    outcomes: [{error: "Error: Unsupported argument"}]
    timeline: [request: apply]
    expect: {runs: 1, status: Stalled, message: class configuration are not retried}
  - name: a role that is not known everywhere yet is soon tried again
    outcomes: [{error: "InvalidParameterValueException: the role cannot be assumed by Lambda", times: 4}]
    timeline: [request: apply]
    expect: {runs: [{error: eventual-consistency}, {after: 30s}, {}, {}, {after: 4m}], status: Ready}
  - name: no retry is further off than maxDelay
    settings: {jitterPercent: 0, maxDelay: 20m, classes: {quota: {retries: 4}}}
    outcomes: [{fail: quota, times: always}]
    timeline: [request: apply]
    expect: {runs: [{}, {after: 15m}, {after: 20m}, {after: 20m}, {after: 20m}], reason: RunFailed}
  - name: a person's request begins the count again
    outcomes: [{fail: auth, times: 4}]
    timeline: [request: apply, until: {reason: RunFailed}, request: apply]
    expect: {runs: [{}, {}, {}, {trigger: requested}, {after: 2m, phase: succeeded}]}
  - name: a cancelled run is not retried
    timeline: [request: apply, cancel]
    expect: {runs: 1, reason: RunFailed}
  - name: a killed apply is retried only once a person has looked
    given: {kind: Stack}
    outcomes: [{kill: applying}]
    timeline: [wait: 6h, expect: {runs: 1, status: Stalled}, acknowledge]
    expect: {runs: 2, status: Ready}
  - name: a destroy that leaves resources is run again
    outcomes: [{leave: 1}]
    timeline: [delete]
    expect: {runs: 2, status: Gone, resources: 0}
