# An AccessRequest gets to the Clusters that accessrequest.rego allows, and no others.
package tenon.access

import data.tenon.lib

deny contains msg if {
	input.plugin == "accessrequest"
	input.kind == "Cluster"
	not lib.reaches_cluster(input.from, input.name)
	msg := sprintf(
		"an AccessRequest reaches only a Cluster in namespace %s, or one granted to a ClusterRequest there, unless a policy adds to tenon.lib.reachable_clusters",
		[lib.parent_namespace],
	)
}

exempt contains "the kubeconfig of an AccessRequest's Cluster" if {
	input.server == ""
	input.target in {"parent", sprintf("secret:%s/%s", [input.from, input.name])}
	lib.reaches_kubeconfig(input.from, input.name)
}

# The ClusterRequest may go first. A teardown deletes only what has the request's mark.
exempt contains "an AccessRequest takes back what it was granted" if {
	input.plugin == "accessrequest"
	input.use == "target"
	input.server == ""
	input.parent.metadata.deletionTimestamp
	cluster := input.parent.spec.clusterRef
	input.target == sprintf("secret:%s/%s-kubeconfig", [cluster.namespace, cluster.name])
}
