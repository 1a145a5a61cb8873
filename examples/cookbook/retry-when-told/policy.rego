# Waits as long as the provider asks before it retries, up to five times.
package runwarden

answer := {"action": "retry", "after": sprintf("%ds", [seconds]), "reason": "the provider asked for this delay"} if {
	input.runs.tracked.startedBy == "operator"
	input.runs.attempts <= 5
	seconds := input.runs.tracked.error.retryAfterSeconds
	is_number(seconds)
}
