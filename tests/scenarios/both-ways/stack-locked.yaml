# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a Stack's run waits behind a person's lock
    given: {kind: Stack}
    timeline:
      - until: {run: 1, phase: succeeded, reason: Settled}
      - lock: user
      - until: {reason: Locked}
      - request: apply
    expect: {runs: [{phase: succeeded}, {phase: queued}], reason: Locked, locked: true}
