# Holds an apply whose code has a provisioner, in any module.
package runwarden

answer := {"action": "hold", "reason": "provisioners are not allowed", "findings": findings} if {
	input.runs.head.operation == "apply"
	findings := [{"severity": "error", "address": it.address, "message": it.type} |
		some it in input.plan.configuration.provisioners
	]
	count(findings) > 0
}
