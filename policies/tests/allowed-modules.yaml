# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:allowed-modules
settings:
  sources: [acme/*, registry.terraform.io/aws-ia/*, "git::https://git.example.com/infra/*"]

cases:
  - name: local and listed modules pass, with or without the registry's host
    step: review
    given:
      plan:
        configuration:
          modules:
            - {address: module.a, source: ../modules/a}
            - {address: module.b, source: registry.opentofu.org/acme/vpc/aws}
            - {address: module.c, source: aws-ia/vpc/aws}
            - {address: module.d, source: "git::https://git.example.com/infra/dns.git//zone?ref=v1"}
    expect: pass
  - name: a module within a module is checked
    step: review
    given: {plan: {configuration: {modules: [{address: module.a.module.b, source: stranger/vpc/aws}]}}}
    expect: {action: hold, reason: "module.a.module.b: the source stranger/vpc/aws is not allowed"}
  - name: a path that leads out of a listed source is not listed
    step: review
    given: {plan: {configuration: {modules: [{address: module.a, source: "git::https://git.example.com/infra/../play/a.git"}]}}}
    expect: {action: hold, reason: is not allowed}
  - name: a range of versions is not pinned
    settings: {sources: ["*"], pinned: true}
    step: review
    given: {plan: {configuration: {modules: [{address: module.a, source: acme/vpc/aws, version: "~> 1.2"}]}}}
    expect: {action: hold, reason: is not pinned}
  - name: one version or a git reference is pinned
    settings: {sources: ["*"], pinned: true}
    step: review
    given:
      plan:
        configuration:
          modules:
            - {address: module.a, source: acme/vpc/aws, version: "= 1.2.3"}
            - {address: module.b, source: "git::ssh://git.example.com/b.git?depth=1&ref=v2"}
    expect: pass
  - name: what a forbidden module built can be destroyed
    step: review
    given:
      runs: {head: {operation: destroy}}
      plan: {configuration: {modules: [{address: module.a, source: stranger/vpc/aws}]}}
    expect: pass
