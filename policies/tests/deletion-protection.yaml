# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:deletion-protection

shared:
  protected: &protected {labels: {runwarden.io/protected: "true"}}
  lift: &lift {edit: {labels: {runwarden.io/protected: null}}}

cases:
  - name: the value false does not protect
    step: delete
    given: {object: {labels: {runwarden.io/protected: "false"}}}
    expect: pass
  - name: a label with a value protects only with that value
    settings: {labels: [env=prod]}
    step: delete
    given: {object: {labels: {env: staging}}}
    expect: pass
  - name: a namespace's label protects
    settings: {namespaceLabels: [env=prod]}
    step: delete
    given: {object: {namespaceLabels: {env: prod}}}
    expect: {action: hold, reason: env=prod}
  - name: a namespace that cannot be read counts as protected
    settings: {namespaceLabels: [env=prod]}
    step: delete
    given: {object: {namespaceLabels: null}}
    expect: hold
  - name: a force-delete is held
    step: delete
    given: {object: {<<: *protected, deletionPolicy: force}}
    expect: hold

scenarios:
  - name: nothing is destroyed until the label goes
    given: *protected
    timeline:
      - delete
      - wait: 12h
      - expect: {runs: 0, status: Stalled, message: runwarden.io/protected}
      - *lift
    expect: {runs: [{operation: destroy}], status: Gone, state: deleted}
  - name: retain lets the object go and keeps everything
    given: *protected
    timeline: [delete, wait: 1h, edit: {deletionPolicy: retain}]
    expect: {runs: 0, status: Gone, state: kept, resources: 3}
  - name: a label that is added while the destroy plans still stops it
    timeline: [delete, edit: *protected]
    expect: {runs: [{phase: awaiting-confirmation}], status: Stalled, resources: 3}
  - name: a person's approved destroy is held
    given: {<<: *protected, applyMethod: manual}
    timeline: [start: destroy, approve]
    expect: {runs: [{phase: awaiting-confirmation}], status: Stalled, resources: 3}
  - name: a waiting plan outlives a held deletion, and can be applied
    given: {<<: *protected, applyMethod: manual}
    timeline: [start: apply, wait: 1m, delete, wait: 1h, approve]
    expect: {runs: [{phase: succeeded}], status: Stalled}
  - name: an object without the label is deleted as usual
    timeline: [delete]
    expect: {status: Gone, state: deleted}
