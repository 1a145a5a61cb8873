# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a person's unconfirmed plan is discarded to make way for the destroy
    given: {resources: 1}
    timeline:
      - start: {operation: apply, autoApply: false}
      - until: {reason: AwaitingApproval}
      - delete
    expect:
      runs: [{phase: discarded}, {operation: destroy, phase: succeeded}]
      status: Gone
