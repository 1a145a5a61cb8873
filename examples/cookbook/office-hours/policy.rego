# Applies only from Monday to Thursday, between 09:00 and 16:00 in Berlin, unless a person approves.
package runwarden

answer := {"action": "wait", "after": "5m", "reason": "it is outside office hours"} if {
	not input.plan.approved
	not open
}

open if {
	local := input.zones["Europe/Berlin"].local
	local.weekday in {"monday", "tuesday", "wednesday", "thursday"}
	local.hour in numbers.range(9, 15)
}
