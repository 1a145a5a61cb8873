# In conftest's style: allows only the instance types that a data file lists.
package main

deny contains sprintf("%s must have one of the types %s", [resource.address, concat(", ", data.types)]) if {
	some resource in input.resource_changes
	resource.type == "aws_instance"
	some action in resource.change.actions
	action in {"create", "update"}
	not object.get(resource.change.after, "instance_type", "") in data.types
}
