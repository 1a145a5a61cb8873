# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a plan-only destroy does not count as the destroy
    outcomes: [{hang: planning}]
    timeline:
      - delete
      - cancel
      - until: {reason: RunFailed}
      - start: {operation: destroy, planOnly: true}
    expect: {runs: 2, status: Stalled, state: kept, resources: 3}
