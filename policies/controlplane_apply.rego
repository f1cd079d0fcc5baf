package tenon.apply

import data.tenon.lib

exempt contains "a control plane's Namespace may exist before it" if {
	lib.on_platform(input.target)
	lib.control_plane_namespace(input.object)
}

exempt contains "a control plane takes the ClusterRequests in its Namespace with it" if {
	input.object.kind == "ClusterRequest"
	input.parent.metadata.deletionTimestamp
	lib.in_control_plane_namespace(input.target, input.object.metadata.namespace)
}

exempt_source contains source if {
	some source in input.sources
	source.kind == "Secret"
	lib.control_plane_secret(source.target, source.namespace, source.name)
}
