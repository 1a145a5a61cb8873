# Applies a commit only once every dependency, such as staging, is up to date with it.
package runwarden

answer := {"action": "wait", "after": "1m", "reason": sprintf("%s is not at this commit", [min(behind)])} if {
	input.runs.head.operation == "apply"
}

behind contains dependency.name if {
	commit := input.runs.head.commit.id
	some dependency in input.object.dependencies
	dependency.upToDateWith != commit
}
