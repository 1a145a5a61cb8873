# yaml-language-server: $schema=../../../schemas/test.json
# When a run is wanted, and what becomes of the want.
policy: builtin:standard
scenarios:
  - name: an idle Workspace gets no run
    timeline: [{change: source}, drift]
    expect: {runs: 0, status: Ready}

  - name: a Stack runs for its first inputs, and once for changes made during a run
    given: {kind: Stack}
    timeline:
      - until: {phase: applying}
      - change: source
      - change: variable/size
    expect:
      runs: [{trigger: inputs-changed, at: 0s}, {trigger: inputs-changed, after: 0s}]
      status: Ready

  - name: a request that is applied again and again runs once
    timeline:
      - &request {edit: {annotations: {runwarden.io/run: v1}}}
      - wait: 5m
      - *request
    expect: {runs: 1}

  - name: a request of an unknown type stalls, and starts nothing
    given: {annotations: {runwarden.io/run: v1, runwarden.io/run-type: destroy}}
    expect: {runs: 0, reason: InvalidRequest}

  - name: a plan-only run needs no place in the queue
    given: {applyMethod: manual}
    timeline: [{request: apply}, {request: plan}]
    expect:
      runs: [{phase: awaiting-confirmation}, {planOnly: true, at: 0s, phase: succeeded}]
      status: Reconciling
      reason: AwaitingApproval

  - name: a changed input supersedes a plan, and its approval does not pass to the next
    given: {kind: Stack, applyMethod: manual}
    timeline:
      - until: {phase: awaiting-confirmation}
      - change: source
      - edit: {annotations: {runwarden.io/approve: run-1}}
    expect:
      runs: [{phase: discarded, endedBy: operator}, {phase: awaiting-confirmation}]
      message: is for another plan

  - name: a retry is planned and reviewed again
    given: {applyMethod: manual}
    outcomes: [{fail: network}]
    timeline: [{request: apply}, approve]
    expect:
      runs: [{phase: failed}, {trigger: retry, phase: awaiting-confirmation}]

  - name: a person's request resets the attempts
    outcomes: [{fail: network, times: always}]
    timeline:
      - request: apply
      - until: {reason: RunFailed}
      - expect: {runs: 4}
      - request: apply
    expect: {runs: 8, status: Stalled}

  - name: so do new inputs
    given: {kind: Stack}
    outcomes: [{fail: network, times: always}]
    timeline: [{until: {reason: RunFailed}}, {change: source}]
    expect: {runs: 8, status: Stalled}

  - name: a person's run takes the place of the retry
    outcomes: [{fail: network}]
    timeline: [{request: apply}, {until: {phase: failed}}, {start: apply}]
    expect: {runs: [{phase: failed}, {startedBy: person}], status: Ready}

  - name: the annotation cancels a run, which then counts as a person's doing
    outcomes: [{hang: applying}]
    timeline:
      - request: apply
      - until: {phase: applying}
      - edit: {annotations: {runwarden.io/cancel: run-1}}
    expect: {runs: [{phase: cancelled}], reason: RunFailed, message: a person ended it}

  - name: a discard that comes too late does not interrupt the apply
    timeline:
      - request: apply
      - until: {phase: applying}
      - edit: {annotations: {runwarden.io/discard: run-1}}
    expect: {runs: [{phase: succeeded}]}

  - name: a run that arrives after its deadline is a duplicate, and is never applied
    timeline: [{fault: overdue-request}, {request: apply}]
    expect:
      runs: [{phase: succeeded}, {endedBy: operator}]
      status: Ready

  - name: a request that the backend turned away survives the loss of another
    timeline:
      - fault: busy
      - fault: busy
      - request: apply
      - request: plan
    expect: {runs: 2, status: Ready}

  - name: drift is checked at its interval, and a finding is an ordinary plan
    given: {kind: Stack, driftInterval: 1h}
    timeline:
      - wait: 90m
      - edit: {applyMethod: manual}
      - drift
    expect:
      runs:
        - trigger: inputs-changed
        - {trigger: drift, after: 1h, phase: succeeded}
        - {trigger: drift, after: 1h, phase: awaiting-confirmation}

  - name: a discarded drift plan is no failure
    given: {kind: Stack, driftInterval: 1h, applyMethod: manual}
    timeline: [approve, {wait: 5m}, drift, discard]
    settle: 30m
    expect: {runs: 2, status: Ready}

  - name: after a killed apply the dead pod's lock goes, and the retry waits for a person
    given: {kind: Stack}
    outcomes: [{kill: applying}]
    timeline:
      - wait: 1h
      - expect: {runs: 1, locked: false, reason: StateSuspect}
      - acknowledge
    expect: {runs: 2, status: Ready}

  - name: a person's lock stays until they ask for its release
    timeline:
      - lock: user
      - request: apply
      - wait: 1h
      - expect: {runs: [{phase: queued}], reason: Locked}
      - request-unlock
    expect: {runs: [{phase: succeeded}], locked: false}
