# Retries each class of error until its budget is spent.
package runwarden

budgets := {"throttled": 5, "network": 2}

class := input.runs.tracked.error.class if input.runs.tracked.startedBy == "operator"

answer := {"action": "retry", "after": input.settings.delay} if {
	input.runs.failures[class] <= budgets[class]
} else := {"action": "hold", "reason": sprintf("no retry is left for %s errors", [class])}
