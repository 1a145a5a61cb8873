# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:approve-harmless

shared:
  create: &create {action: create, address: aws_s3_bucket.logs}
  delete: &delete {action: delete, address: terraform_data.x}

cases:
  - name: a replacement is held
    step: review
    given: {plan: {changes: [{action: replace, address: aws_db_instance.main}]}}
    expect: {action: hold, reason: it would replace aws_db_instance.main}
  - name: a plan that cannot be read is held
    step: review
    given: {plan: {counts: null}}
    expect: {action: hold, reason: cannot be read}
  - name: a plan that is cut short is held
    step: review
    given: {plan: {changes: [*create], truncated: true}}
    expect: {action: hold, reason: seen whole}
  - name: an unknown action is held even on a disposable resource
    settings: {disposable: ["*"]}
    step: review
    given: {plan: {changes: [{action: unknown, address: a.b}]}}
    expect: {action: hold, reason: does not know}
  - name: an invoked action is held
    step: review
    given: {plan: {changes: [{action: unknown, detail: invoke, address: action.aws_lambda_invoke.wipe}]}}
    expect: {action: hold, reason: invokes a Terraform action}
  - name: an update does not hide an import
    settings: {actions: [update]}
    step: review
    given: {plan: {changes: [{action: update, detail: import-first, address: a.b}]}}
    expect: hold
  - name: a key that is blanked may be the sensitive one
    settings: {sensitive: ['module.env["prod"].*']}
    step: review
    given: {plan: {changes: [{action: update, address: 'module.env["[redacted]"].a.b'}]}}
    expect: hold
  - name: a sensitive resource may not be moved
    settings: {sensitive: [a.db]}
    step: review
    given: {plan: {moves: [{from: a.db, to: a.other}]}}
    expect: {action: hold, reason: move a.db}
  - name: a move does not make a resource disposable
    settings: {disposable: [a.scratch]}
    step: review
    given: {plan: {changes: [{action: replace, address: a.scratch}], moves: [{from: a.db, to: a.scratch}]}}
    expect: {action: hold, reason: replace a.scratch}
  - name: a plan from a suspect state is held
    step: review
    given: {plan: {changes: [*create]}, state: {suspect: true}}
    expect: hold
  - name: a disposable resource may be deleted
    settings: {disposable: [terraform_data]}
    step: review
    given: {plan: {changes: [*delete]}, object: {applyMethod: manual}}
    expect: approve
  - name: a sensitive resource may not even be created
    settings: {sensitive: [aws_s3_*], disposable: ["*"]}
    step: review
    given: {plan: {changes: [*create]}}
    expect: {action: hold, reason: create aws_s3_bucket.logs}
  - name: too many changes are held
    settings: {maxChanges: 1}
    step: review
    given: {plan: {changes: [*create, {action: update, address: a.b}]}}
    expect: {action: hold, reason: more than 1}
  - name: a person's run is left to them
    step: review
    given: {plan: {changes: [*create]}, object: {applyMethod: manual}, runs: {head: {startedBy: person}}}
    expect: pass

scenarios:
  - name: a harmless plan is applied although applyMethod is manual
    given: {applyMethod: manual}
    outcomes: [{plan: [*create]}]
    timeline: [request: apply]
    expect: {runs: [{phase: succeeded}], status: Ready, resources: 4}
  - name: under auto a deletion is held until a person approves it
    outcomes: [{plan: [*create, *delete]}]
    timeline:
      - request: apply
      - wait: 12h
      - expect: {status: Stalled, message: it would delete terraform_data.x}
      - approve
    expect: {runs: [{phase: succeeded}], status: Ready}
  - name: the object's own deletion goes ahead
    timeline: [delete]
    expect: {runs: [{operation: destroy, phase: succeeded}], status: Gone, state: deleted}
