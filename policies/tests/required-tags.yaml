# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:required-tags
settings:
  tags: [owner]
  values: {env: [prod, dev-*]}

cases:
  - name: each resource that lacks a tag is named
    step: review
    given:
      plan:
        changes:
          - {action: create, address: aws_s3_bucket.logs, after: {tags: {env: prod}}}
          - {action: update, address: aws_vpc.main, after: {tags: {owner: net, env: test}}}
    expect:
      action: hold
      reason: "aws_vpc.main: the tag env has a value that is not allowed, aws_s3_bucket.logs: the tag owner is missing"
  - name: the provider's default tags count
    step: review
    given: {plan: {changes: [{action: create, address: aws_vpc.main, after: {tags: null, tags_all: {owner: net, env: dev-1}}}]}}
    expect: pass
  - name: labels count, and a list of network tags is no obstacle
    step: review
    given: {plan: {changes: [{action: create, address: google_compute_instance.a, after: {tags: [web], labels: {owner: a, env: prod}}}]}}
    expect: pass
  - name: a resource that cannot have tags is not checked
    step: review
    given: {plan: {changes: [{action: create, address: aws_route.out, after: {destination_cidr_block: 10.0.0.0/8}}]}}
    expect: pass
  - name: an empty tag is missing
    step: review
    given: {plan: {changes: [{action: create, address: aws_vpc.main, after: {tags: {owner: "", env: prod}}}]}}
    expect: {action: hold, reason: the tag owner is missing}
  - name: tags that only the apply gives do not pass
    step: review
    given: {plan: {changes: [{action: create, address: aws_vpc.main, after: {tags: {$unknown: true}}}]}}
    expect: {action: hold, reason: not among those that the plan shows}
  - name: a hidden value is enough only where any value will do
    step: review
    given: {plan: {changes: [{action: create, address: aws_vpc.main, after: {tags: {owner: {$sensitive: true}, env: {$unknown: true}}}}]}}
    expect: {action: hold, reason: "aws_vpc.main: the tag env has a value that the plan does not show"}
  - name: a deletion needs no tags
    step: review
    given: {plan: {changes: [{action: delete, address: aws_vpc.main, before: {tags: null}}]}}
    expect: pass
  - name: an exception is not checked
    settings: {tags: [owner], except: [module.legacy.*]}
    step: review
    given: {plan: {changes: [{action: create, address: module.legacy.aws_vpc.main, after: {tags: null}}]}}
    expect: pass
  - name: Pulumi needs the list of resources
    step: review
    given: {object: {kind: Stack, engine: pulumi}}
    expect: {action: hold, reason: set `resources`}
  - name: under Pulumi a listed resource with no tags at all is held
    settings: {tags: [owner], resources: ["aws:s3/*"]}
    step: review
    given:
      object: {kind: Stack, engine: pulumi}
      plan: {changes: [{action: create, address: "urn:pulumi:dev::a::aws:s3/bucket:Bucket::logs", type: "aws:s3/bucket:Bucket", after: {}}]}
    expect: {action: hold, reason: the tag owner is missing}

scenarios:
  - name: an untagged resource is not created
    outcomes: [{plan: [{action: create, address: aws_vpc.main, after: {tags: null}}]}]
    timeline: [request: apply]
    expect: {status: Stalled, message: the tag owner is missing}
  - name: a plan that is held does not hold up the object's deletion
    outcomes: [{plan: [{action: create, address: aws_vpc.main, after: {tags: null}}]}]
    timeline: [request: apply, wait: 5m, delete]
    expect: {runs: [{phase: discarded}, {operation: destroy}], status: Gone}
  - name: a destroy of more resources than a plan lists goes ahead
    given: {resources: 10001}
    timeline: [delete]
    expect: {status: Gone}
  - name: the object's own deletion goes ahead
    timeline: [delete]
    expect: {status: Gone}
