# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:circuit-breaker

shared:
  - &failing {namespace: {failures: {throttled: 8, network: 4}}}
  - &elsewhere {cluster: {failures: {auth: 40}}}

cases:
  - name: retries wait while the namespace fails
    step: retry
    given: {fleet: *failing}
    expect: {action: wait, reason: 12 runs in the namespace failed in the last 10m}
  - name: mistakes in other people's code do not open it
    step: retry
    given: {fleet: {namespace: {failures: {configuration: 50, throttled: 9}}}}
    expect: pass
  - name: an error that no retry mends is not hidden
    step: retry
    given: {fleet: *failing, runs: {tracked: {error: {class: configuration}}}}
    expect: pass
  - name: the platform can watch the cluster
    chain: [{policy: self, platform: true}]
    settings: {scope: cluster}
    step: retry
    given: {fleet: *elsewhere}
    expect: {action: wait, reason: in the cluster}
  - name: a tenant cannot, and is told so
    settings: {scope: cluster}
    step: retry
    given: {fleet: *elsewhere}
    expect: {action: hold, reason: only a platform policy}
  - name: a plan-only run needs no place
    settings: {maxRunning: 2}
    step: start
    given: {fleet: {namespace: {running: 2}}, inputs: {planOnly: true}}
    expect: pass

scenarios:
  - name: the object's own failures count, and it closes when they leave the window
    settings: {failures: 2}
    outcomes: [{fail: throttled, times: 2}]
    timeline: [request: apply, until: {run: 2, phase: failed}, restart]
    expect: {runs: [{}, {after: ..1m}, {after: 8m..11m}], status: Ready}
  - name: a retry goes soon after the fleet has recovered
    given: {fleet: *failing}
    outcomes: [{fail: throttled}]
    timeline: [request: apply, wait: 20m, expect: {runs: 1, status: Reconciling}, fleet: {}]
    expect: {runs: [{}, {after: 19m..21m}], status: Ready}
  - name: a deletion ends although the fleet never recovers
    given: {fleet: *failing}
    outcomes: [{fail: throttled}]
    timeline: [delete]
    expect: {runs: [{at: ..1s}, {after: 1h..61m}], status: Gone}
  - name: pauseStarts holds back a change, and not a person's request
    settings: {pauseStarts: true}
    given: {kind: Stack, fleet: *failing}
    timeline: [wait: 2h, expect: {runs: 0, message: the breaker is open}, request: apply]
    expect: {runs: [{trigger: requested}], status: Ready}
  - name: a run waits for a place, and keeps it through its review
    settings: {maxRunning: 3}
    given: {fleet: {namespace: {running: 3}}}
    timeline:
      - request: apply
      - wait: 10m
      - expect: {runs: 0, message: 3 of at most 3 runs are at work}
      - fleet: {namespace: {running: 2}}
    expect: {runs: [{phase: succeeded, endedAt: ..11m}], status: Ready}
  - name: a plan that has waited for a person needs a place again
    settings: {maxRunning: 1}
    given: {applyMethod: manual}
    timeline:
      - request: apply
      - until: {phase: awaiting-confirmation}
      - fleet: {namespace: {running: 1}}
      - approve
      - wait: 10m
      - expect: {runs: [{phase: awaiting-confirmation}]}
      - fleet: {}
    expect: {runs: [{phase: succeeded}]}
  - name: runs that hang do not block a deletion for good
    settings: {maxRunning: 1}
    given: {fleet: {namespace: {running: 1}}}
    timeline: [delete]
    expect: {runs: [{at: 1h..61m}], status: Gone}
  - name: but nothing else exceeds the cap
    settings: {maxRunning: 1}
    given: {kind: Stack, fleet: {namespace: {running: 1}}}
    expect: {runs: 0, status: Reconciling}
