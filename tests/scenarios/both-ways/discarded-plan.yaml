# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a plan that a person discards is not retried
    given: {applyMethod: manual, resources: 0}
    timeline: [{request: apply}, discard]
    expect: {runs: [{phase: discarded}], status: Stalled, resources: 0}
