# Which Clusters an AccessRequest may reach. To allow more, add to this package:
#
#	reachable_clusters contains {"namespace": ..., "name": ...} if { ... }
package tenon.lib

# Those granted to a ClusterRequest in the request's namespace,
reachable_clusters contains request.status.cluster if {
	input.plugin == "accessrequest"
	some request in tenon.list("clusters.openmcp.cloud/v1alpha1", "ClusterRequest", parent_namespace)
	request.status.phase == "Granted"
}

# and all in that namespace.
reaches_cluster(namespace, _) if namespace == parent_namespace

reaches_cluster(namespace, name) if {
	namespace != parent_namespace
	{"namespace": namespace, "name": name} in reachable_clusters
}

# reaches_kubeconfig holds for the administrator's Secret of such a Cluster.
reaches_kubeconfig(namespace, name) if {
	input.plugin == "accessrequest"
	endswith(name, "-kubeconfig")
	reaches_cluster(namespace, trim_suffix(name, "-kubeconfig"))
}
