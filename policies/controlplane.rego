# What on the platform cluster is a control plane's own. The other
# controlplane_*.rego files lift the default guards for that much.
package tenon.lib

on_platform("host")

on_platform("parent") if input.home == "host"

control_plane_namespace(namespace) if {
	input.plugin == "controlplane"
	namespace.kind == "Namespace"
	startswith(namespace.metadata.name, "mcp--")
	labels := namespace.metadata.labels
	labels["openmcp.cloud/managed-by"] == "ManagedControlPlane"
	labels["core.openmcp.cloud/mcp-namespace"] == parent_namespace
	labels["core.openmcp.cloud/mcp-name"] == input.parent.metadata.name
}

in_control_plane_namespace(target, namespace) if {
	input.plugin == "controlplane"
	on_platform(target)
	control_plane_namespace(tenon.get("v1", "Namespace", "", namespace))
}

# Not every Secret there: the Cluster's own kubeconfig may be among them.
control_plane_secret(target, namespace, name) if {
	in_control_plane_namespace(target, namespace)
	some request in tenon.list("clusters.openmcp.cloud/v1alpha1", "AccessRequest", namespace)
	request.status.secretRef.name == name
}
