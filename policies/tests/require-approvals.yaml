# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:require-approvals
settings: {count: 2}

shared:
  first: &first {user: first, groups: [sre], verdict: approve}
  second: &second {user: second, groups: [dev], verdict: approve}
  against: &against {user: third, verdict: reject}

cases:
  - name: one person is not enough
    step: review
    given: {plan: {approvals: [*first]}}
    expect: {action: wait, reason: 1 of the 2}
  - name: one person twice is not enough
    step: review
    given: {plan: {approvals: [*first, *first]}}
    expect: {action: wait, reason: 1 of the 2}
  - name: two are
    step: review
    given: {plan: {approvals: [*first, *second]}}
    expect: {action: pass}
  - name: the annotation does not count
    settings: {count: 1}
    step: review
    given: {plan: {approved: true}}
    expect: {action: wait, reason: the annotation names nobody}
  - name: only members count
    settings: {count: 2, groups: [sre, security]}
    step: review
    given: {plan: {approvals: [*first, *second]}}
    expect: {action: wait, reason: "from sre or security; not a member: second"}
  - name: a rejection is named
    step: review
    given: {plan: {approvals: [*first, *against]}}
    expect: {action: hold, reason: third rejected it}
  - name: other changes need nobody
    settings: {count: 2, actions: [delete], resources: [aws_db_*]}
    step: review
    given: {plan: {changes: [{action: update, address: aws_db_instance.a}, {action: delete, address: aws_vpc.a}]}}
    expect: {action: pass}
  - name: a replacement is a deletion
    settings: {count: 2, actions: [delete], resources: [aws_db_*]}
    step: review
    given: {plan: {changes: [{action: replace, address: aws_db_instance.a}]}}
    expect: {action: wait}
  - name: a resource does not escape by moving
    settings: {count: 2, resources: [module.db.*]}
    step: review
    given: {plan: {moves: [{from: module.db.aws_vpc.a, to: aws_vpc.a, type: aws_vpc}]}}
    expect: {action: wait}
  - name: a plan that is cut short may hold anything
    settings: {count: 2, actions: [delete]}
    step: review
    given: {plan: {changes: [{action: create, address: aws_vpc.a}], truncated: true}}
    expect: {action: wait}

scenarios:
  - name: under auto, a plan waits for the second person
    given: {kind: Stack, applyMethod: auto}
    timeline:
      - approve
      - approve-as: first
      - approve-as: first
      - wait: 1h
      - expect: {reason: AwaitingApproval}
      - approve-as: second
      - until: {phase: succeeded}
    expect: {reason: Settled}
  - name: a new plan starts afresh
    given: {kind: Stack}
    timeline:
      - approve-as: first
      - change: source
      - until: {run: 2, phase: awaiting-confirmation}
      - approve-as: second
      - wait: 1h
    expect: {reason: AwaitingApproval}
  - name: a rejection stands against a quorum, until its author approves
    given: {kind: Stack}
    timeline:
      - reject-as: third
      - approve-as: first
      - approve-as: second
      - wait: 1h
      - expect: {reason: PolicyHold}
      - approve-as: third
      - until: {phase: succeeded}
    expect: {reason: Settled}
