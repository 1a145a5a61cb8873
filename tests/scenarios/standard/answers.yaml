# yaml-language-server: $schema=../../../schemas/test.json
# What `standard` answers at each step.
policy: builtin:standard
shared:
  - &destroy {operation: destroy, phase: awaiting-confirmation}
  - &ourDeadPod {id: a, holderKind: pod, ours: true, alive: false}
cases:
  - name: it follows a newer run
    step: reattach
    given: {runs: {newer: [{id: a, phase: failed}, {id: b, phase: succeeded}]}}
    expect: {action: attach, run: b}
  - name: of several unfinished runs it follows the next to finish
    step: reattach
    given: {runs: {newer: [{id: a, phase: failed}, {id: b, phase: applying}, {id: c, phase: queued}]}}
    expect: {action: attach, run: b}
  - name: it follows no plan-only run
    step: reattach
    given: {runs: {newer: [{id: a, planOnly: true}]}}
    expect: ignore
  - name: during deletion it follows only a full destroy
    step: reattach
    given:
      object: {deletingSeconds: 1}
      runs:
        newer:
          - {id: apply, operation: apply}
          - {id: targeted, operation: destroy, targets: [a.b]}
          - {id: speculative, operation: destroy, planOnly: true}
          - {id: full, operation: destroy}
    expect: {action: attach, run: full}

  - name: it unlocks after our own pod, proven dead
    step: lock
    given: {state: {locks: [*ourDeadPod]}}
    expect: unlock
  - name: it leaves the lock of our pod that may live
    step: lock
    given: {state: {locks: [{<<: *ourDeadPod, alive: null}]}}
    expect: wait
  - name: it leaves the lock of someone else's dead pod
    step: lock
    given: {state: {locks: [{<<: *ourDeadPod, ours: false}]}}
    expect: wait
  - name: one lock that it may not release keeps them all
    step: lock
    given: {state: {locks: [*ourDeadPod, {id: b, holderKind: user}]}}
    expect: wait
  - name: it unlocks when a person asks
    step: lock
    given: {state: {locks: [{holderKind: user, unlockRequested: true}]}}
    expect: unlock
  - name: it does not unlock a living holder, whoever asks
    step: lock
    given: {state: {locks: [{holderKind: pod, alive: true, unlockRequested: true}]}}
    expect: {action: wait, reason: alive}

  - name: it approves our own run under auto
    step: review
    expect: approve
  - name: it waits for a person under manual
    step: review
    given: {object: {applyMethod: manual}}
    expect: wait
  - name: it waits on someone else's run, even under auto
    step: review
    given: {runs: {head: {startedBy: person}}}
    expect: wait
  - name: it approves any plan that a person approved
    step: review
    given: {object: {applyMethod: manual}, runs: {head: {startedBy: backend}}, plan: {approved: true}}
    expect: approve
  - name: it discards an unconfirmed plan that blocks the destroy
    step: review
    given: {object: {deletingSeconds: 1}, runs: {head: {startedBy: person}}}
    expect: discard
  - name: it approves our destroy under auto
    step: review
    given: {object: {deletingSeconds: 1}, runs: {head: *destroy}}
    expect: {action: approve, guard: allowed}
  - name: it discards our destroy once a person has abandoned the resources
    step: review
    given: {object: {deletingSeconds: 1, abandoned: true}, runs: {head: *destroy}}
    expect: discard
  - name: it leaves a person's plan alone when the resources are abandoned
    step: review
    given: {object: {deletingSeconds: 1, abandoned: true}, runs: {head: {startedBy: person}}}
    expect: wait
  - name: it keeps our destroy waiting for a dependent that came late
    step: review
    given: {object: {deletingSeconds: 1, dependents: [app]}, runs: {head: *destroy}}
    expect: {action: wait, reason: app}

  - name: it cancels no run, however slow
    step: progress
    given: {runs: {head: {phaseSeconds: 100h}}}
    expect: pass

  - name: it releases under retain, even an empty state
    step: delete
    given: {object: {deletionPolicy: retain}, state: {resources: 0}}
    expect: release
  - name: it safe-deletes an empty state, even under force
    step: delete
    given: {object: {deletionPolicy: force}, state: {resources: 0}}
    expect: safe-delete
  - name: until then it destroys under destroy
    step: delete
    expect: destroy
  - name: until then it waits under soft
    step: delete
    given: {object: {deletionPolicy: soft}}
    expect: wait
  - name: until then it force-deletes under force
    step: delete
    given: {object: {deletionPolicy: force}}
    expect: force-delete
  - name: an uncounted state is not an empty one
    step: delete
    given: {object: {deletionPolicy: soft}, state: {resources: null}}
    expect: wait
  - name: nor is a suspect one
    step: delete
    given: {state: {resources: 0, suspect: true}}
    expect: hold
  - name: it releases what a person abandoned
    step: delete
    given: {object: {abandoned: true}}
    expect: {action: release, guard: allowed}
  - name: dependents go first
    step: delete
    given: {object: {dependents: [app]}}
    expect: {action: wait, reason: app}

  - name: it retries our errored run after 30s, with jitter
    step: retry
    given: {seed: 4}
    expect: {action: retry, after: 34s}
  - name: the delay doubles
    step: retry
    given: {runs: {attempts: 3}}
    expect: {action: retry, after: 2m}
  - name: after three retries it holds
    step: retry
    given: {runs: {attempts: 4}}
    expect: hold
  - name: it retries our vanished run
    step: retry
    given: {runs: {tracked: {phase: vanished, error: null}}}
    expect: retry
  - name: it holds at once when a person cancelled the run
    step: retry
    given: {runs: {tracked: {phase: cancelled, endedBy: person}}}
    expect: {action: hold, reason: a person}
  - name: it holds at once when a person discarded the run
    step: retry
    given: {runs: {tracked: {phase: discarded, endedBy: person}}}
    expect: hold
  - name: it does not retry someone else's run
    step: retry
    given: {runs: {tracked: {startedBy: person}}}
    expect: hold
  - name: it retries nothing while the state is suspect
    step: retry
    given: {state: {suspect: true}}
    expect: hold
  - name: nor while operations are pending
    step: retry
    given: {state: {pendingOperations: [{operation: creating, address: a}]}}
    expect: hold

  - name: it starts what a person asked for
    step: start
    expect: start
  - name: on a Workspace, new inputs start no run
    step: start
    given: {inputs: {trigger: inputs-changed}}
    expect: skip
  - name: on a Workspace, drift starts no run
    step: start
    given: {inputs: {trigger: drift}}
    expect: skip
  - name: on a Stack, new inputs start a run
    step: start
    given: {object: {kind: Stack}, inputs: {trigger: inputs-changed}}
    expect: start
  - name: it waits for what the object depends on
    step: start
    given: {object: {dependencies: [{name: vpc, ready: null}]}}
    expect: {action: wait, reason: vpc}

  - name: it has no settings
    step: validate
    settings: {limit: 1}
    expect: reject
