# yaml-language-server: $schema=../../../schemas/test.json
# What is applied is what was meant and reviewed.
policy: builtin:standard
scenarios:
  - name: a plan that is approved and waits for a Job is superseded by new inputs
    given: {kind: Stack, applyMethod: manual}
    outcomes: [{queue: 1h}]
    timeline: [approve, {wait: 5m}, {change: source}]
    expect:
      runs: [{endedBy: operator, endedAt: ..6m}, {phase: awaiting-confirmation}]
      resources: 0

  - name: so is one that waits for the lock
    given: {kind: Stack, applyMethod: manual}
    timeline:
      - until: {phase: awaiting-confirmation}
      - lock: user
      - approve
      - wait: 5m
      - change: source
      - wait: 5m
      - unlock
    expect:
      runs: [{endedBy: operator}, {phase: awaiting-confirmation}]
      resources: 0

  - name: a person's plan for a Stack is superseded too
    given: {kind: Stack}
    timeline: [{wait: 5m}, {start: apply}, {wait: 5m}, {change: source}]
    expect: {runs: [{}, {phase: superseded}, {phase: succeeded}], status: Ready}

  - name: a targeted run does not stand in for a discarded plan
    given: {kind: Stack, applyMethod: manual}
    timeline:
      - discard
      - start: {operation: apply, targets: [terraform_data.r0]}
      - approve
    expect: {resources: 1, status: Stalled}

  - name: nor does a refresh for a failed apply, until a full one succeeds
    outcomes: [{hang: applying}]
    timeline:
      - request: apply
      - until: {phase: applying}
      - cancel
      - request: refresh
      - wait: 1h
      - expect: {runs: 2, status: Stalled}
      - request: apply
    expect: {runs: 3, status: Ready}

  - name: a request starts no apply on a suspect state
    given: {kind: Stack}
    outcomes: [{kill: applying}]
    timeline:
      - wait: 5m
      - request: apply
      - wait: 1h
      - expect: {runs: 1, reason: StateSuspect}
      - acknowledge
    expect: {runs: 2, status: Ready}

  - name: and a person's approval applies no plan on one
    given: {kind: Stack}
    outcomes: [{kill: applying}]
    timeline: [{wait: 5m}, {start: apply}, approve]
    expect: {runs: [{phase: failed}, {phase: awaiting-confirmation}], resources: 0}

  - name: a Stack's run waits for a lock, and goes on when it is free
    given: {kind: Stack}
    timeline:
      - wait: 5m
      - lock: user
      - request: apply
      - wait: 1h
      - expect: {runs: [{}, {phase: queued}], reason: Locked}
      - unlock
    expect: {runs: [{}, {phase: succeeded}], status: Ready}
