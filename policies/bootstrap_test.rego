package tenon.bootstrap_test

import data.tenon.access
import data.tenon.apply
import data.tenon.cleanup

from(namespace) := {
	"plugin": "bootstrap", "home": "host", "target": "parent",
	"config": {"platformNamespaces": ["platform"]},
	"parent": {"metadata": {"name": "mesh", "namespace": namespace}},
}

may_read(parent, use, kind, namespace, name) if {
	question := {"use": use, "group": "", "kind": kind, "from": namespace, "name": name}
	count(access.deny) == 0 with input as object.union(from(parent), question)
}

may_write(parent, question) if {
	count(apply.deny) == 0 with input as object.union_n([from(parent), {"sources": [], "adopting": false}, question])
}

written(kind, namespace, key) := {"object": {
	"apiVersion": "v1", "kind": kind,
	"metadata": {"name": "x", "namespace": namespace}, "data": {key: ""},
}}

drawing_on(name) := object.union(
	written("Secret", "platform", "kubeconfig"),
	{"sources": [{"kind": "Secret", "target": "parent", "namespace": "kcp", "name": name, "key": "kubeconfig"}]},
)

test_a_platform_reads_only_its_credentials_elsewhere if {
	may_read("platform", "target", "Secret", "kcp", "kubeconfig-kcp-admin")
	may_read("platform", "read", "Secret", "kcp", "operator-issued")
	may_read("platform", "read", "ConfigMap", "other", "profile")
	not may_read("platform", "read", "Secret", "kcp", "password")
	not may_read("platform", "read", "Secret", "kcp", "")
	may_write("platform", drawing_on("rebac-authz-webhook-cert"))
	not may_write("platform", drawing_on("password"))
}

test_a_platform_writes_only_new_kubeconfigs_elsewhere if {
	may_write("platform", written("Secret", "other", "kubeconfig"))
	not may_write("platform", written("Secret", "other", "password"))
	not may_write("platform", object.union(written("Secret", "other", "kubeconfig"), {"adopting": true}))
	not may_write("platform", object.union(written("Secret", "other", "kubeconfig"), {"plugin": "another"}))
}

test_a_tenant_keeps_to_its_namespace if {
	may_read("team", "target", "Secret", "team", "kubeconfig-kcp-admin")
	not may_read("team", "target", "Secret", "platform", "kubeconfig-kcp-admin")
	not may_read("team", "read", "ConfigMap", "platform", "profile")
	may_write("team", written("Kubeconfig", "team", "spec"))
	not may_write("team", written("Kubeconfig", "platform", "spec"))
}

test_its_own_kcp_may_be_adopted if {
	may_write("team", object.union(written("Workspace", "", "spec"), {"target": "kcp:root", "adopting": true}))
}

root_shard_holds(annotations) := held if {
	shard := {"apiVersion": "operator.kcp.io/v1alpha1", "kind": "RootShard", "metadata": {"name": "root", "annotations": annotations}}
	held := count(cleanup.hold) with input as object.union(from("platform"), {"object": shard})
}

test_the_root_shard_waits_for_the_owner if {
	root_shard_holds({}) == 1
	root_shard_holds({"tenon.dev/allow-delete": "true"}) == 0
}
