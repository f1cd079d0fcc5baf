# Deletes that cascade or lose data wait until the owner allows them.
#
# To let one through, add to this package, in any file:
#
#	exempt contains "why" if { ... }
package tenon.cleanup

# By API group.
guarded_kinds := {
	"": {"Namespace", "PersistentVolumeClaim"},
	"apiextensions.k8s.io": {"CustomResourceDefinition"},
	"apis.kcp.io": {"APIBinding"},
	"core.kcp.io": {"Shard"},
	"druid.gardener.cloud": {"Etcd"},
	"operator.kcp.io": {"Shard"},
	"tenancy.kcp.io": {"Workspace"},
}

guarded_group := split(input.object.apiVersion, "/")[0] if {
	contains(input.object.apiVersion, "/")
} else := ""

hold contains msg if {
	input.object.kind in guarded_kinds[guarded_group]
	count(exempt) == 0
	msg := sprintf(
		"deleting %s %s would take its contents with it: to allow that, annotate it or its parent with tenon.dev/allow-delete=true",
		[input.object.kind, input.object.metadata.name],
	)
}

exempt contains "the object allows it" if input.object.metadata.annotations["tenon.dev/allow-delete"] == "true"

exempt contains "the parent allows it" if input.parent.metadata.annotations["tenon.dev/allow-delete"] == "true"
