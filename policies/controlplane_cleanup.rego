package tenon.cleanup

import data.tenon.lib

exempt contains "a control plane's Namespace goes with it" if {
	input.reason == "parentDeleted"
	lib.on_platform(input.target)
	lib.control_plane_namespace(input.object)
}

# The plugin takes the request over once the services are gone. Its first release
# skips both steps, and the Namespace would take the cluster with it.
hold contains msg if {
	lib.on_platform(input.target)
	lib.control_plane_namespace(input.object)
	request := tenon.get("clusters.openmcp.cloud/v1alpha1", "ClusterRequest", input.object.metadata.name, input.parent.metadata.name)
	not request.metadata.annotations["tenon.dev/owner"]
	msg := sprintf(
		"ClusterRequest %s in it was never adopted: upgrade the plugin, or delete the services and then that request",
		[request.metadata.name],
	)
}
