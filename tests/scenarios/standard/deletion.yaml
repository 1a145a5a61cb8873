# yaml-language-server: $schema=../../../schemas/test.json
# How a deletion ends, when something gets in its way.
policy: builtin:standard
scenarios:
  - name: a destroy that leaves resources has failed
    outcomes: [{leave: 1, times: always}]
    timeline: [delete]
    expect: {runs: 4, reason: RunFailed, message: leftovers, state: kept}

  - name: a Module's failed destroy is retried, and its workspace stays
    given: {kind: Module}
    outcomes: [{}, {leave: 1}]
    timeline: [{until: {reason: Settled}}, delete]
    expect: {runs: 3, status: Gone, state: kept, resources: 0}

  - name: after the first destroy each needs a retry or a request
    outcomes: [{hang: planning}]
    timeline:
      - delete
      - cancel
      - wait: 1h
      - expect: {runs: 1, status: Stalled}
      - request: apply
    expect:
      runs: [{trigger: destroy}, {trigger: requested, operation: destroy}]
      status: Gone

  - name: a late edit to retain wins over a planned destroy
    timeline:
      - delete
      - wait: 5s
      - edit: {deletionPolicy: retain}
    expect: {runs: [{phase: cancelled}], status: Gone, state: kept, resources: 3}

  - name: abandoning the resources stops the destroy that awaits its approval
    given: {applyMethod: manual}
    timeline:
      - delete
      - until: {phase: awaiting-confirmation}
      - edit: {applyMethod: auto, annotations: {runwarden.io/abandon: "true"}}
    expect: {status: Gone, state: kept, resources: 3}

  - name: or that is still planning
    timeline: [delete, {wait: 5s}, abandon]
    expect: {runs: [{phase: cancelled}], status: Gone, resources: 3}

  - name: force waits for an executing run
    given: {deletionPolicy: force}
    timeline: [{request: apply}, {until: {phase: applying}}, delete]
    expect: {runs: [{phase: succeeded}], status: Gone, state: deleted}

  - name: force waits for a run that was approved a moment ago
    given: {deletionPolicy: force}
    timeline: [{request: apply}, approve, delete]
    expect: {runs: [{phase: succeeded}], status: Gone}

  - name: force waits for an approved run even if the reply was lost
    given: {deletionPolicy: force, applyMethod: manual}
    timeline: [{request: apply}, {fault: lost-reply}, approve, delete]
    expect: {runs: [{phase: succeeded}], status: Gone}

  - name: a suspect state is not deleted, however empty, until a person has looked
    given: {kind: Stack}
    outcomes: [{kill: applying}]
    timeline:
      - wait: 5m
      - delete
      - wait: 1h
      - expect: {resources: 0, state: kept, reason: StateSuspect}
      - acknowledge
    expect: {status: Gone, state: deleted}

  - name: a backend that is down releases nothing
    timeline:
      - outage: 2h
      - delete
      - wait: 1h
      - expect: {status: Reconciling, runs: 0}
    expect: {status: Gone, runs: 1}

  - name: but retain does not need it
    given: {deletionPolicy: retain}
    timeline: [{outage: 48h}, delete]
    expect: {status: Gone, state: kept}

  - name: nothing is destroyed while the CRD is being deleted
    timeline: [delete-crd]
    allow: [refusals]
    expect: {runs: 0, reason: GuardRefused, state: kept}

  - name: abandoning is the way out of that, even with an empty state
    given: {resources: 0}
    timeline: [delete-crd, abandon]
    allow: [refusals]
    expect: {status: Gone, state: kept}
