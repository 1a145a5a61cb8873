# The rule of examples/policies/patient-retry, for OPA.
package patient_retry

answer(facts) := {"action": "hold", "reason": "only throttling is retried"} if {
	not facts.runs.tracked.error.class == "throttled"
} else := {"action": "hold", "reason": sprintf("still throttled after %d attempts", [facts.runs.attempts])} if {
	facts.runs.attempts > facts.settings.limit
} else := {"action": "retry", "after": sprintf("%dns", [delay]), "reason": "throttled"} if {
	delay := bits.lsh(time.parse_duration_ns(facts.settings.delay), max([facts.runs.attempts - 1, 0]))
}
