# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:standard

scenarios:
  - name: a failed run is retried three times
    outcomes: [{fail: network, times: always}]
    timeline: [request: apply]
    expect: {runs: [{}, {after: 30s..36s}, {after: 60s..72s}, {after: 120s..144s}], reason: RunFailed}
  - name: a person's destroy finishes a deletion whose own was cancelled
    timeline: [delete, cancel, until: {reason: RunFailed}, start: destroy]
    expect: {runs: [{phase: cancelled}, {startedBy: person}], status: Gone, state: deleted}
  - name: under manual a plan waits for a person
    given: {applyMethod: manual}
    timeline: [request: apply, wait: 12h, expect: {reason: AwaitingApproval}, approve]
    expect: {runs: [{phase: succeeded}], status: Ready}
  - name: a Workspace does not run unasked
    timeline: [change: source, drift]
    expect: {runs: 0}
  - name: under soft nothing is destroyed
    given: {deletionPolicy: soft}
    timeline: [delete, wait: 12h, expect: {reason: DeletionWaiting}, resources: 0]
    expect: {runs: 0, status: Gone, state: deleted}
