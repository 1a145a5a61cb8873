# yaml-language-server: $schema=../../../schemas/test.json
policy: ../../../examples/policies/patient-retry
scenarios:
  - name: a destroy that leaves resources keeps the state
    outcomes: [{leave: 1}]
    timeline: [delete]
    expect: {runs: [{phase: succeeded}], reason: RunFailed, state: kept, resources: 1}
