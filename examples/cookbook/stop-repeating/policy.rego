# Stops retrying once the last three runs have failed with the same code.
package runwarden

answer := {"action": "hold", "reason": sprintf("three runs in a row failed with %s", [code])} if {
	input.runs.attempts >= 3
	code := input.runs.tracked.error.code
	is_string(code)
	every run in array.slice(array.reverse(input.runs.history), 0, 3) {
		run.error.code == code
	}
}
