steps: [review]
include:
  - values: [aws_security_group, aws_security_group_rule, aws_vpc_security_group_ingress_rule]
