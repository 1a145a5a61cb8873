# Starts a run only while fewer than three of the namespace's objects are at work.
package runwarden

answer := {"action": "wait", "after": "1m", "reason": "three runs are at work in this namespace"} if {
	not input.inputs.planOnly
	input.fleet.namespace.running >= 3
}
