# yaml-language-server: $schema=../../../schemas/test.json
policy: ../../../examples/policies/patient-retry
settings: {limit: 3, delay: 1s}
scenarios:
  - name: a module retries a Stack's throttled destroy
    given: {kind: Stack}
    outcomes: [{}, {error: Rate exceeded, leave: 1}]
    timeline: [{until: {run: 1, phase: succeeded, reason: Settled}}, delete]
    expect: {runs: [{}, {error: throttled}, {phase: succeeded}], status: Gone, state: deleted}
