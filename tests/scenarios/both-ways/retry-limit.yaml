# yaml-language-server: $schema=../../../schemas/test.json
policy: ../../../examples/policies/patient-retry
settings: {limit: 2, delay: 1s}
scenarios:
  - name: the count of attempts survives a restart
    given: {resources: 0}
    outcomes: [{error: Rate exceeded, during: planning, times: always}]
    timeline:
      - request: apply
      - until: {run: 2, phase: failed}
      - restart
    expect: {runs: 3, reason: RunFailed}
