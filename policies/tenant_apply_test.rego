package tenon.tenant_apply_test

import data.tenon.apply

own_secret := {
	"plugin": "any", "home": "host", "target": "parent", "sources": [], "adopting": false,
	"parent": {"metadata": {"name": "p", "namespace": "team"}},
	"object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "team"}},
}

denials(change) := n if n := count(apply.deny) with input as object.union(own_secret, change)

elsewhere := {"object": {"metadata": {"namespace": "other"}}}

source(kind, target, namespace) := {"kind": kind, "target": target, "namespace": namespace, "name": "s", "key": ""}

test_secrets_are_written_only_at_home if {
	denials({}) == 0
	denials({"target": "secret:team/cluster"}) == 0
	denials(elsewhere) == 1
	denials({"target": "connection:x"}) == 1
	denials({"target": "host", "home": "connection:x"}) == 1
}

test_other_kinds_may_be_written_elsewhere if {
	denials(object.union(elsewhere, {"object": {"kind": "ConfigMap"}})) == 0
}

test_adoption_stays_at_home if {
	adopt := {"adopting": true, "object": {"kind": "ConfigMap"}}
	denials(adopt) == 0
	denials(object.union(adopt, elsewhere)) == 1

	role := {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "admin"}}
	count(apply.deny) == 1 with input as object.union(own_secret, adopt) with input.object as role
}

test_sources_stay_at_home if {
	every kind in ["Secret", "ServiceAccount"] {
		denials({"sources": [source(kind, "parent", "team")]}) == 0
		denials({"sources": [source(kind, "parent", "other")]}) == 1
		denials({"sources": [source(kind, "kcp:root", "team")]}) == 1
	}
}

test_the_platform_is_no_tenant if {
	far := {"target": "connection:x", "adopting": true, "sources": [source("Secret", "kcp:root", "other")]}
	denials(far) == 3
	count(apply.deny) == 0 with input as object.union(own_secret, far) with input.parent as {"metadata": {"name": "p"}}
}

test_each_exemption_lifts_only_its_guard if {
	a := source("Secret", "parent", "a")
	b := source("Secret", "parent", "b")
	change := object.union(elsewhere, {"sources": [a, b]})
	denials(change) == 3
	denials(change) == 2 with apply.exempt as {"why"}
	denials(change) == 2 with apply.exempt_source as {a}
}
