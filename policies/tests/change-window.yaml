# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:change-window
# Scenarios begin on Monday 4 January 2027 at 13:00 in Berlin, nine hours before the window.
settings: &nights
  timeZone: Europe/Berlin
  windows: [{days: [mon-thu], from: "22:00", until: "04:00"}]

cases:
  - name: Thursday's window is still open early on Friday
    step: review
    given: {now: 2027-01-08T02:59:59Z}
    expect: pass
  - name: after it, the next opens on Monday
    step: review
    given: {now: 2027-01-08T03:00:00Z}
    expect: {action: wait, after: 90h, reason: opens on Monday 2027-01-11 at 22:00 Europe/Berlin}
  - name: in summer it opens an hour earlier in UTC
    step: review
    given: {now: 2027-07-05T19:00:00Z}
    expect: {action: wait, after: 1h}
  - name: a freeze closes the windows in it
    settings: {<<: *nights, freezes: [{from: 2027-01-04, through: 2027-01-05}]}
    step: review
    expect: {action: wait, reason: opens on Wednesday 2027-01-06 at 00:00}
  - name: a refresh need not wait
    step: review
    given: {runs: {head: {operation: refresh}}}
    expect: pass
  - name: the override can be switched off
    settings: {<<: *nights, allowOverride: false}
    step: review
    given: {object: {annotations: {runwarden.io/ignore-window: run-0}}}
    expect: wait
  - name: a refresh that does more has to wait
    step: review
    given: {runs: {head: {operation: refresh}}, plan: {changes: [{action: unknown, address: a.b}]}}
    expect: wait
  - name: an empty state keeps its history until the window opens
    step: delete
    given: {state: {resources: 0, everApplied: true}}
    expect: wait
  - name: a state that was never written may go
    step: delete
    given: {state: {resources: 0, everApplied: false}}
    expect: pass
  - name: the settings can let states go at any time
    settings: {<<: *nights, allowStateDeletion: true}
    step: delete
    given: {object: {deletionPolicy: force}}
    expect: pass

scenarios:
  - name: a forced delete waits for the window
    given: {deletionPolicy: force}
    timeline: [delete, wait: 8h, expect: {status: Reconciling, message: the change window opens}]
    expect: {status: Gone, state: deleted}
  - name: the override lets a forced delete through
    given: {deletionPolicy: force}
    timeline:
      - delete
      - wait: 5m
      - expect: {message: runwarden.io/ignore-window to deletion}
      - edit: {annotations: {runwarden.io/ignore-window: deletion}}
    settle: 1h
    expect: {status: Gone}
  - name: an overridden destroy ends its deletion
    timeline: [delete, wait: 5m, edit: {annotations: {runwarden.io/ignore-window: run-1}}]
    settle: 1h
    expect: {status: Gone, state: deleted}
  - name: retain lets the object go at any time
    given: {deletionPolicy: retain}
    timeline: [delete]
    settle: 1h
    expect: {status: Gone, state: kept}
  - name: a plan that grew old is made again when the window opens
    timeline:
      - request: apply
      - wait: 1h
      - expect: {status: Reconciling, message: the change window opens on Monday}
    expect: {runs: [{phase: discarded}, {phase: succeeded, at: 9h..9h5s}], status: Ready}
  - name: a plan that a person approved ahead is applied as it is
    given: {applyMethod: manual}
    timeline: [request: apply, approve]
    expect: {runs: [{phase: succeeded, endedAt: 9h..9h1m}]}
  - name: an open window approves nothing by itself
    given: {applyMethod: manual}
    timeline: [request: apply]
    settle: 5d
    expect: {runs: 2, reason: AwaitingApproval}
  - name: a destroy waits too
    timeline: [delete]
    expect: {runs: [{phase: discarded}, {phase: succeeded, at: 9h..9h5s}], status: Gone}
  - name: the override lets one run through, and not the next
    timeline:
      - request: apply
      - wait: 5m
      - edit: {annotations: {runwarden.io/ignore-window: run-1}}
      - wait: 5m
      - request: apply
    settle: 1h
    expect: {runs: [{phase: succeeded}, {phase: awaiting-confirmation}]}
  - name: an apply outlasts its window
    given: {now: 2027-01-05T02:50:00Z}
    outcomes: [{take: 2h}]
    timeline: [request: apply]
    expect: {runs: [{phase: succeeded}]}
