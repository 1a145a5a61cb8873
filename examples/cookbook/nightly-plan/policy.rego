# Plans once each night, between 03:00 and 05:00 in New York, and applies nothing.
package runwarden

answer := {"action": "run", "type": "plan", "slot": local.date} if {
	local := input.zones["America/New_York"].local
	local.hour in {3, 4}
}
