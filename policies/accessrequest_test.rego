package tenon.accessrequest_test

import data.tenon.access
import data.tenon.apply
import data.tenon.lib

request := {"plugin": "accessrequest", "home": "host", "parent": {
	"metadata": {"name": "r", "namespace": "team"},
	"spec": {"clusterRef": {"namespace": "fleet", "name": "theirs"}},
}}

cluster_requests(_, _, "team") := [
	{"status": {"phase": "Granted", "cluster": {"namespace": "fleet", "name": "granted"}}},
	{"status": {"phase": "Pending", "cluster": {"namespace": "fleet", "name": "theirs"}}},
]

allowed(question) if {
	count(access.deny) == 0 with input as object.union(request, question) with tenon.list as cluster_requests
}

read(kind, from, name) := {"use": "read", "target": "parent", "server": "", "group": "", "kind": kind, "from": from, "name": name}

use(name) := object.union(read("Secret", "fleet", name), {"use": "target", "target": concat("/", ["secret:fleet", name])})

test_reaches_its_own_and_granted_clusters if {
	allowed(read("Cluster", "team", "any"))
	allowed(read("Cluster", "fleet", "granted"))
	allowed(read("Secret", "fleet", "granted-kubeconfig"))
	allowed(use("granted-kubeconfig"))
}

test_reaches_nothing_else if {
	not allowed(read("Cluster", "fleet", "theirs"))
	not allowed(read("Cluster", "other", "granted"))
	not allowed(read("Secret", "fleet", "granted"))
	not allowed(use("theirs-kubeconfig"))
	not allowed(object.union(use("granted-kubeconfig"), {"server": "https://example.com"}))
	not allowed(object.union(use("granted-kubeconfig"), {"target": "kcp:root"}))
	not allowed(object.union(use("granted-kubeconfig"), {"plugin": "another"}))
}

test_a_policy_adds_clusters if {
	allowed(use("theirs-kubeconfig")) with lib.reachable_clusters as {{"namespace": "fleet", "name": "theirs"}}
}

test_a_deleted_request_may_only_clean_its_cluster if {
	deleting := {"parent": {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}}
	allowed(object.union(use("theirs-kubeconfig"), deleting))
	not allowed(object.union(use("third-kubeconfig"), deleting))
	not allowed(object.union(read("Secret", "fleet", "theirs-kubeconfig"), deleting))
}

draws_on(kind, target, namespace, name) if draws_on_part(kind, target, namespace, name, "$cluster/server")

draws_on_part(kind, target, namespace, name, path) if {
	write := {
		"target": "parent", "adopting": false,
		"object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "team"}},
		"sources": [{"kind": kind, "target": target, "namespace": namespace, "name": name, "key": "", "path": path}],
	}
	count(apply.deny) == 0 with input as object.union(request, write) with tenon.list as cluster_requests
}

test_a_kubeconfig_draws_only_on_its_cluster if {
	draws_on("Secret", "parent", "fleet", "granted-kubeconfig")
	draws_on("ServiceAccount", "secret:fleet/granted-kubeconfig", "accessrequests", "x")
	not draws_on_part("Secret", "parent", "fleet", "granted-kubeconfig", "$user/token")
	not draws_on("Secret", "parent", "fleet", "theirs-kubeconfig")
	not draws_on("ServiceAccount", "secret:fleet/theirs-kubeconfig", "accessrequests", "x")
	not draws_on("ServiceAccount", "secret:fleet/granted-kubeconfig", "kube-system", "x")
}
