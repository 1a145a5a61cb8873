# In conftest's style: denies a public ACL, and warns of a bucket that can be deleted with its objects.
package main

deny contains sprintf("%s makes a bucket public", [resource.address]) if {
	some resource in input.resource_changes
	resource.change.after.acl in {"public-read", "public-read-write"}
}

warn contains sprintf("%s has force_destroy", [resource.address]) if {
	some resource in input.resource_changes
	resource.type == "aws_s3_bucket"
	resource.change.after.force_destroy
}
