# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a rename under destroy destroys nothing
    timeline: [copy, delete]
    expect: {runs: 0, reason: SuccessorWaiting, copy: Stalled, resources: 3}
