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
  - name: a slip in the label's key protects
    step: delete
    given: {object: {labels: {runwarden.io/protect: "true"}}}
    expect: {action: hold, reason: "the label runwarden.io/protect protects"}
  - name: so does a slip in its value
    settings: {labels: [keep=true]}
    step: delete
    given: {object: {labels: {keep: "Yes"}}}
    expect: {action: hold, reason: keep=Yes}
  - name: so does the label among the annotations
    step: delete
    given: {object: {annotations: {runwarden.io/protected: "true"}}}
    expect: {action: hold, reason: the annotation}
  - name: a label that means something else does not
    step: delete
    given: {object: {labels: {runwarden.io/project: a, runwarden.io/unprotected: "true"}}}
    expect: pass
  - name: an ordinary plan that deletes needs a person
    step: review
    given: {object: *protected, plan: {changes: [&drop {action: delete, address: a.db}]}}
    expect: {action: hold, reason: delete a.db}
  - name: so does one that replaces
    step: review
    given: {object: *protected, plan: {changes: [{action: replace, address: a.db}]}}
    expect: {action: hold, reason: replace a.db}
  - name: so does one that forgets
    step: review
    given: {object: *protected, plan: {changes: [{action: forget, address: a.db}]}}
    expect: {action: hold, reason: forget a.db}
  - name: so does one that cannot be seen whole
    step: review
    given: {object: *protected, plan: {truncated: true}}
    expect: hold
  - name: under applyMethod manual it waits, which beats another policy's approval
    step: review
    given: {object: {<<: *protected, applyMethod: manual}, plan: {changes: [*drop]}}
    expect: {action: wait, reason: delete a.db}
  - name: a person's approval lets it through
    step: review
    given: {object: *protected, plan: {changes: [*drop], approved: true}}
    expect: pass
  - name: a plan that removes nothing is not its concern
    step: review
    given: {object: *protected, plan: {changes: [{action: update, address: a.db}]}}
    expect: pass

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
