# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: the review of a first apply can be told from a later one
    given: {kind: Stack, applyMethod: manual}
    timeline:
      - until: {reason: AwaitingApproval}
      - approve
      - until: {run: 1, phase: succeeded, reason: Settled}
      - change: variable/size
      - until: {run: 2, reason: AwaitingApproval}
      - approve
    expect: {runs: 2, status: Ready, resources: 3}
