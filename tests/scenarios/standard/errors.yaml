# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard

cases:
  - name: a case's error is read from its text, as the operator reads it
    step: retry
    given: {runs: {tracked: {error: {text: "Error: api error AccessDenied: no"}}}}
    expect: {action: hold, reason: a permission is lacking}
  - name: a class that the case states is kept
    step: retry
    given: {runs: {tracked: {error: {class: network, text: "Error: api error AccessDenied: no"}}}}
    expect: retry

scenarios:
  - name: a syntax error holds at once, whatever its resource is called
    outcomes:
      - error: |
          Error: Unsupported argument

            on main.tf line 3, in resource "kubernetes_resource_quota" "ns":
             3:   hrad = {}

          An argument named "hrad" is not expected here.
    timeline: [request: apply]
    expect: {runs: [{error: configuration}], reason: RunFailed}
  - name: conflicting arguments hold at once
    outcomes: [{error: "Error: Conflicting configuration arguments\n\n\"name\": conflicts with name_prefix"}]
    timeline: [request: apply]
    expect: {runs: [{error: configuration}], reason: RunFailed}
  - name: a cycle holds at once
    outcomes: [{error: "Error: Cycle: aws_security_group.a, aws_security_group.b"}]
    timeline: [request: apply]
    expect: {runs: [{error: configuration}], reason: RunFailed}
  - name: a network error is retried, whatever its resource is called
    outcomes: [{error: "Error: reading: connection refused\n\n  with aws_db_instance.with_deletion_protection,"}]
    timeline: [request: apply]
    expect: {runs: [{error: network}, {phase: succeeded}], status: Ready}
  - name: a protection holds a deletion at once
    outcomes: [{fail: denied}]
    timeline: [delete]
    expect: {runs: 1, reason: RunFailed, state: kept}
  - name: a lacking permission holds at once, and a person's request tries again
    outcomes: [{error: "Error: creating IAM Role (app): api error AccessDenied: no policy allows it"}]
    timeline: [request: apply, wait: 1h, expect: {runs: [{error: auth}], reason: RunFailed}, request: apply]
    expect: {runs: 2, status: Ready}
  - name: an expired token is retried
    outcomes: [{error: "Error: reading IAM Role (app): StatusCode: 403, api error ExpiredToken: too late"}]
    timeline: [request: apply]
    expect: {runs: [{error: auth}, {phase: succeeded}], status: Ready}
  - name: a stale plan is planned again
    outcomes: [{error: "Error: Saved plan is stale"}]
    timeline: [request: apply]
    expect: {runs: [{error: conflict}, {phase: succeeded}], status: Ready}
  - name: a mistake among throttled calls holds at once
    outcomes: [{error: "Error: Rate exceeded\n\nError: Invalid index\n\nError: Rate exceeded"}]
    timeline: [request: apply]
    expect: {runs: [{error: configuration}], reason: RunFailed}
  - name: new code ends the hold on a Stack
    given: {kind: Stack}
    outcomes: [{fail: configuration}]
    timeline: [wait: 1h, expect: {runs: 1, reason: RunFailed}, change: source]
    expect: {runs: 2, status: Ready}
