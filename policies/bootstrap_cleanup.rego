# A RootShard is guarded as delete_guard.rego guards a Shard: its certificate
# authorities go with it.
package tenon.cleanup

hold contains msg if {
	input.plugin == "bootstrap"
	input.object.kind == "RootShard"
	count(exempt) == 0
	msg := sprintf(
		"deleting RootShard %s would stop kcp: to allow that, annotate it or its parent with tenon.dev/allow-delete=true",
		[input.object.metadata.name],
	)
}
