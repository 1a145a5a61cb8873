# Lets a plan delete or replace a database only once a person has approved it, even under applyMethod: auto.
package runwarden

answer := {"action": "wait", "reason": sprintf("a person must approve the loss of %s", [min(lost)])} if {
	not input.plan.approved
}

lost contains change.address if {
	some change in input.plan.changes
	change.action in {"delete", "replace"}
	change.type in {"aws_db_instance", "aws_rds_cluster", "google_sql_database_instance"}
}
