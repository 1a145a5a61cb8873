# yaml-language-server: $schema=../../schemas/test.json
# Seven stock policies at once. Scenarios begin on a Monday at noon, two hours before the window.
policy: builtin:change-window
settings: {windows: [{from: "14:00", until: "18:00"}]}
chain:
  - self
  - builtin:approve-harmless
  - builtin:cancel-hung
  - builtin:deletion-protection
  - {policy: builtin:repair-drift, settings: {repair: [{resources: ["*"], actions: [update, delete]}]}}
  - builtin:retry-by-class
  - builtin:run-on-change

scenarios:
  - name: a change is planned, waits for the window, is planned again, throttled and applied
    given: {applyMethod: manual}
    outcomes: [{}, {fail: throttled}]
    timeline: [change: variable/size]
    expect:
      runs: [{at: 30s, phase: discarded}, {at: 2h..2h5s, phase: failed}, {phase: succeeded}]
      status: Ready
  - name: a repair that is not harmless needs a person
    outcomes: [{plan: [{action: delete, address: a.b}]}]
    timeline: [wait: 3h, drift]
    expect: {runs: [{phase: awaiting-confirmation}], status: Stalled, policy: approve-harmless}
  - name: a protected deletion goes ahead once the label is gone and the window open
    given: {labels: {runwarden.io/protected: "true"}}
    timeline: [delete, wait: 90m, edit: {labels: {runwarden.io/protected: null}}]
    expect: {runs: [{at: 90m, endedAt: 2h..2h1m}], status: Gone, state: deleted}
