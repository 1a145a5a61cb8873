# yaml-language-server: $schema=../../../schemas/test.json
policy: ../../../examples/policies/patient-retry
settings: {limit: 3, delay: 1s}
scenarios:
  - name: a module retries a throttled destroy until it succeeds
    outcomes: [{error: Rate exceeded, times: 2}]
    timeline: [delete]
    expect:
      runs: [{error: throttled}, {after: 1s}, {after: 2s, phase: succeeded}]
      status: Gone
