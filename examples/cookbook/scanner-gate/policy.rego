# Holds a plan in which the Stack's report `scan`, in Checkov's format, has a failed check.
package runwarden

answer := {"action": "hold", "reason": "the scanner objects", "findings": findings} if {
	findings := [{"severity": "error", "address": check.resource, "message": check.check_name} |
		some check in input.plan.reports.scan.data.results.failed_checks
	]
	count(findings) > 0
}
