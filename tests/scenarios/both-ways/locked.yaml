# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a destroy waits behind a person's lock
    timeline:
      - lock: user
      - until: {reason: Locked}
      - delete
      - until: {run: 1, reason: Locked}
      - unlock
    expect: {runs: [{phase: succeeded}], status: Gone}
