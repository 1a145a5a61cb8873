# yaml-language-server: $schema=../../../schemas/test.json
# An everyday mistake destroys and duplicates nothing.
policy: builtin:standard
scenarios:
  - name: a copy stalls, and its deletion touches nothing
    timeline:
      - copy
      - wait: 1h
      - expect: {status: Ready, copy: Stalled}
      - delete-copy
    expect: {runs: 0, status: Ready, copy: Gone, state: kept, resources: 3}

  - name: a rename under destroy destroys nothing, and retain hands over
    timeline:
      - copy
      - delete
      - wait: 1h
      - expect: {runs: 0, reason: SuccessorWaiting, resources: 3}
      - edit: {deletionPolicy: retain}
    expect: {runs: 0, status: Gone, copy: Ready, state: kept, resources: 3}

  - name: a copy that comes during the plan stops the destroy, until it is deleted
    given: {kind: Stack}
    timeline:
      - wait: 5m
      - delete
      - wait: 5s
      - copy
      - wait: 1h
      - expect: {reason: SuccessorWaiting, resources: 3}
      - delete-copy
    expect: {status: Gone, copy: Gone, state: deleted}

  - name: a Workspace that is restored without its status repeats no run
    timeline: [{request: apply}, {wait: 5m}, restore]
    expect: {runs: 1, status: Ready, resources: 3}

  - name: a Stack that is restored plans once, and creates nothing twice
    given: {kind: Stack}
    outcomes: [{}, {plan: []}]
    timeline: [{wait: 5m}, restore]
    expect: {runs: 2, status: Ready, resources: 3}

  - name: a plan from before the restore needs a person
    timeline: [{request: apply}, {wait: 5s}, restore]
    expect: {runs: [{phase: awaiting-confirmation}], reason: AwaitingApproval}

  - name: a state that cannot be read is not empty
    given: {resources: 0, deletionPolicy: soft}
    timeline:
      - state-unreadable
      - delete
      - wait: 1h
      - expect: {state: kept, reason: StateUnreadable}
      - state-readable
    expect: {status: Gone, state: deleted}

  - name: a Stack whose state cannot be read stalls, and abandoning is the way out
    given: {kind: Stack}
    timeline:
      - wait: 5m
      - state-unreadable
      - delete
      - wait: 1h
      - expect: {runs: 1, reason: StateUnreadable}
      - abandon
    expect: {runs: 1, status: Gone, state: kept, resources: 3}
---
policy: builtin:deletion-protection
shared:
  - &protected {labels: {runwarden.io/protected: "true"}}
scenarios:
  - name: a policy's removal is no permission, until a person acknowledges it
    given: *protected
    timeline:
      - delete
      - remove-policy
      - wait: 1h
      - expect: {runs: 0, reason: PolicyMissing}
      - acknowledge
    expect: {status: Gone, resources: 0}

  - name: a policy that comes back holds again
    given: *protected
    timeline: [remove-policy, delete, {wait: 1h}, restore-policy]
    expect: {runs: 0, reason: PolicyHold}
