# Retries the operator's own run if it was throttled, and leaves every other failure to the next policy.
package runwarden

# The operator asks for `answer` at each step in policy.yaml. Where it is undefined, the policy passes.
answer := {"action": "retry", "after": delay, "reason": "throttled"} if {
	throttled
	input.runs.attempts <= input.settings.limit
}

answer := {"action": "hold", "reason": "still throttled"} if {
	throttled
	input.runs.attempts > input.settings.limit
}

# Asked once, when the policy is loaded.
answer := {"action": "reject", "reason": "`limit` must be a number, and `delay` a duration such as 1m"} if {
	input.step == "validate"
	not valid
}

valid if {
	is_number(input.settings.limit)
	time.parse_duration_ns(input.settings.delay)
}

throttled if {
	input.step == "retry"
	input.runs.tracked.error.class == "throttled"

	# Someone else's run, one that was ended on purpose and a suspect state need a person.
	input.runs.tracked.startedBy == "operator"
	input.runs.tracked.phase == "failed"
	not input.state.suspect
	count(input.state.pendingOperations) == 0
}

# The first delay, doubled for each further attempt.
delay := sprintf("%dns", [bits.lsh(time.parse_duration_ns(input.settings.delay), max([input.runs.attempts - 1, 0]))])
