# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a destroy is cancelled, and a person starts another
    outcomes: [{hang: applying}]
    timeline:
      - delete
      - until: {run: 1, phase: applying}
      - cancel
      - until: {reason: RunFailed}
      - start: destroy
    expect:
      runs: [{phase: cancelled}, {startedBy: person, phase: succeeded}]
      status: Gone
      state: deleted
