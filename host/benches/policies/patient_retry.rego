# The rule of examples/policies/patient-retry.
package runwarden

answer := {"action": "hold", "reason": "only throttling is retried"} if {
	input.runs.tracked.error.class != "throttled"
} else := {"action": "hold", "reason": sprintf("still throttled after %d attempts", [input.runs.attempts])} if {
	input.runs.attempts > input.settings.limit
} else := {"action": "retry", "after": sprintf("%dns", [delay]), "reason": "throttled"} if {
	delay := bits.lsh(time.parse_duration_ns(input.settings.delay), max([input.runs.attempts - 1, 0]))
}
