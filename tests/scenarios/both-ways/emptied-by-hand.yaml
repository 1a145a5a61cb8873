# yaml-language-server: $schema=../../../schemas/test.json
policy: ../../../examples/policies/patient-retry
scenarios:
  - name: a destroy fails, and a person empties the state some other way
    outcomes: [{error: "AccessDenied: not authorized"}]
    timeline:
      - delete
      - until: {reason: RunFailed}
      - resources: 0
    expect: {runs: [{phase: failed, error: auth}], status: Gone, state: deleted}
