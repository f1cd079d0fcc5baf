package tenon.delete_guard_test

import data.tenon.cleanup

holds(api_version, kind, on_object, on_parent) := held if {
	held := cleanup.hold with input as {
		"plugin": "any", "home": "host", "target": "parent", "reason": "pruned",
		"parent": {"metadata": {"name": "p", "annotations": on_parent}},
		"object": {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x", "annotations": on_object}},
	}
}

allowed := {"tenon.dev/allow-delete": "true"}

test_guarded_kinds_wait_for_the_owner[kind] if {
	some kind, version in {
		"Namespace": "v1",
		"PersistentVolumeClaim": "v1",
		"CustomResourceDefinition": "apiextensions.k8s.io/v1",
		"Workspace": "tenancy.kcp.io/v1alpha1",
		"APIBinding": "apis.kcp.io/v1alpha2",
		"Etcd": "druid.gardener.cloud/v1alpha1",
		"Shard": "operator.kcp.io/v1alpha1",
	}
	contains(concat("", holds(version, kind, {}, {})), "tenon.dev/allow-delete=true")
	count(holds(version, kind, allowed, {})) == 0
	count(holds(version, kind, {}, allowed)) == 0
}

test_only_true_allows if count(holds("v1", "Namespace", {"tenon.dev/allow-delete": "false"}, {})) == 1

test_other_kinds_go if {
	count(holds("v1", "ConfigMap", {}, {})) == 0
	count(holds("example.com/v1", "Workspace", {}, {})) == 0
}

test_exemption if count(holds("v1", "Namespace", {}, {})) == 0 with cleanup.exempt as {"why"}
