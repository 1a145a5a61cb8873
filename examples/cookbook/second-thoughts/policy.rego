# Destroys nothing for an hour after a deletion, so that a mistake can be met with deletionPolicy: retain.
package runwarden

answer := {"action": "wait", "after": sprintf("%ds", [left]), "reason": "a deletion waits for an hour"} if {
	input.object.deletionPolicy != "retain"
	left := 3600 - input.object.deletingSeconds
	left > 0
}
