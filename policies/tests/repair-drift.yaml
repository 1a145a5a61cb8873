# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:repair-drift
settings: &tags
  repair: [{resources: ["*"], attributes: [tags*]}]

shared:
  stack: &stack {kind: Stack, applyMethod: auto, driftInterval: 1h}
  tag: &tag {action: update, address: aws_vpc.main, attributes: [tags.team]}
  size: &size {action: update, address: aws_instance.web, attributes: [tags.team, instance_type]}
  drift-plan: &drift-plan {head: {trigger: drift}}

cases:
  - name: an update whose attributes are unknown is not repaired
    step: review
    given: {runs: *drift-plan, plan: {changes: [{action: update, address: a.b}]}}
    expect: discard
  - name: a rule covers only updates unless it says otherwise
    step: review
    given: {runs: *drift-plan, plan: {changes: [{action: create, address: a.b}]}}
    expect: {action: discard, reason: create a.b}
  - name: what was deleted by hand can be put back
    settings: {repair: [{resources: [a], actions: [create], attributes: [x]}]}
    step: review
    given: {runs: *drift-plan, plan: {changes: [{action: create, address: a.b}]}}
    expect: approve
  - name: other plans are not its business
    step: review
    given: {plan: {changes: [*size]}}
    expect: pass

scenarios:
  - name: a Workspace's covered drift is repaired although applyMethod is manual
    given: {applyMethod: manual}
    outcomes: [{plan: [*tag]}]
    timeline: [drift]
    expect: {runs: [{trigger: drift, phase: succeeded}], status: Ready}
  - name: one uncovered attribute keeps the whole plan from being applied
    outcomes: [{plan: [*tag, *size]}]
    timeline: [drift]
    expect: {runs: [{trigger: drift, phase: discarded}], status: Ready}
  - name: with ask, the rest waits for a person although applyMethod is auto
    settings: {<<: *tags, otherwise: ask}
    outcomes: [{plan: [*size]}]
    timeline:
      - drift
      - wait: 6h
      - expect: {reason: AwaitingApproval, message: update aws_instance.web}
      - approve
    expect: {runs: [{trigger: drift, phase: succeeded}], status: Ready}
  - name: with no rules a Stack is checked and never touched
    settings: {}
    given: *stack
    timeline: [until: {run: 1, phase: succeeded}, drift]
    settle: 2h 30m
    expect:
      runs: [{phase: succeeded}, {trigger: drift, phase: discarded}, {trigger: drift, phase: discarded}]
      status: Ready
  - name: with no rules a Workspace needs no run
    settings: {}
    timeline: [drift]
    expect: {runs: 0, status: Ready}
