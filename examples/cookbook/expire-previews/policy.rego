# Removes a preview three days after its last change, with a warning of 12 hours.
package runwarden

answer := {"action": "expire", "after": "12h"} if {
	input.object.allowExpiry
	input.inputs.changedSeconds > (3 * 24) * 3600
}
