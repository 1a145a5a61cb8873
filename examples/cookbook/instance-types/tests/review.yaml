cases:
  - name: a listed type passes
    step: review
    given: {plan: {changes: [{action: create, address: aws_instance.web, after: {instance_type: t3.micro}}]}}
    expect: pass
  - name: another type is denied, and so is one that only the apply gives
    step: review
    given:
      plan:
        changes:
          - {action: update, address: aws_instance.a, after: {instance_type: p5.48xlarge}}
          - {action: create, address: aws_instance.b, after: {instance_type: {$unknown: true}}}
    expect: {action: hold, reason: "must have one of the types t3.micro, t3.small", findings: 2}
  - name: any type may be deleted
    step: review
    given: {plan: {changes: [{action: delete, address: aws_instance.a, before: {instance_type: p5.48xlarge}}]}}
    expect: pass
