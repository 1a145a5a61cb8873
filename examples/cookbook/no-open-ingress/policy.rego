# Holds a plan that opens a security group to the world, or may do so.
package runwarden

answer := {"action": "hold", "reason": "a security group would be open to the world", "findings": findings} if {
	count(findings) > 0
}

findings contains {"severity": "error", "address": change.address, "message": "it admits any address"} if {
	some change in input.plan.changes
	some path, value
	walk(ingress(change), [path, value])
	may_be_open(path, value)
}

ingress(change) := change.after.ingress if change.type == "aws_security_group"

ingress(change) := change.after if change.after.type == "ingress"

ingress(change) := change.after if change.type == "aws_vpc_security_group_ingress_rule"

may_be_open(_, value) if value in {"0.0.0.0/0", "::/0"}

# A range that the plan does not show could be any.
may_be_open(path, value) if {
	value in [{"$unknown": true}, {"$sensitive": true}]
	some key in path
	contains(sprintf("%v", [key]), "cidr")
}
