# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a plan waits for its approval, and is then applied
    given: {applyMethod: manual, resources: 0}
    timeline:
      - request: apply
      - until: {reason: AwaitingApproval}
      - approve
    expect: {runs: [{phase: succeeded}], status: Ready, resources: 3}
