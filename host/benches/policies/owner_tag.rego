# In conftest's style: every resource has an owner.
package main

deny contains sprintf("%s has no owner", [resource.address]) if {
	some resource in input.resource_changes
	not resource.change.after.tags.owner
}
