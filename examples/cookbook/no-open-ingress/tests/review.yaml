cases:
  - name: an open range is held
    step: review
    given: {plan: {changes: [{action: create, address: aws_security_group.web, after: {ingress: [{cidr_blocks: [0.0.0.0/0]}]}}]}}
    expect:
      action: hold
      reason: a security group would be open to the world
      findings: [{severity: error, address: aws_security_group.web, message: it admits any address}]
  - name: a private range passes, and so does open egress
    step: review
    given:
      plan:
        changes:
          - action: create
            address: aws_security_group.web
            after: {ingress: [{cidr_blocks: [10.0.0.0/8]}], egress: [{cidr_blocks: [0.0.0.0/0]}]}
    expect: pass
  - name: a rule of its own is held too, and so is a range that only the apply gives
    step: review
    given:
      plan:
        changes:
          - {action: create, address: aws_security_group_rule.a, after: {type: ingress, ipv6_cidr_blocks: ["::/0"]}}
          - {action: update, address: aws_vpc_security_group_ingress_rule.b, after: {cidr_ipv4: {$unknown: true}}}
    expect: {action: hold, findings: 2}
