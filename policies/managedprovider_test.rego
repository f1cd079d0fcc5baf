package tenon.managedprovider_test

import data.tenon.access
import data.tenon.apply

subject := {
	"plugin": "managedprovider", "home": "host",
	"parent": {"metadata": {"namespace": "team", "name": "m"}, "spec": {}},
	"config": {"kcp": {"secret": {"namespace": "system", "name": "admin"}, "server": "https://kcp"}},
}

usual := "kcp:root:providers:system"

reaches(question) if count(access.deny) == 0 with input as object.union_n([subject, {"kind": "Secret", "group": ""}, question])

writes(question) if count(apply.deny) == 0 with input as object.union_n([subject, {"sources": [], "adopting": false}, question])

test_the_admin_kubeconfig_leads_only_to_kcp if {
	admin := {"use": "target", "from": "system", "name": "admin", "server": "https://kcp", "target": usual}
	reaches(admin)
	not reaches(object.union(admin, {"target": "secret:system/admin"}))
	not reaches(object.union(admin, {"server": "https://elsewhere"}))
	not reaches(object.union(admin, {"name": "another"}))
	not reaches(object.union(admin, {"plugin": "another"}))
}

test_only_its_own_kubeconfig_is_read if {
	own := {"use": "read", "target": usual, "from": "team", "name": "m-provider-kubeconfig"}
	reaches(own)
	not reaches(object.union(own, {"from": "another"}))
	not reaches(object.union(own, {"name": "another"}))
	not reaches(object.union(own, {"target": "kcp:root"}))
	reaches(object.union(own, {
		"target": "kcp:root", "name": "chosen",
		"parent": {"spec": {"provider": {"path": "root"}, "providerKubeconfigSecret": {"name": "chosen"}}},
	}))
}

copies(target, namespace, name) if writes({
	"target": "parent",
	"object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "team", "name": "s"}},
	"sources": [{"kind": "Secret", "target": target, "namespace": namespace, "name": name, "key": "kubeconfig", "path": ""}],
})

test_only_its_own_kubeconfig_is_copied if {
	copies(usual, "team", "m-provider-kubeconfig")
	not copies(usual, "another", "m-provider-kubeconfig")
	not copies("host", "system", "admin")
}

adopts(from, target, meant_for) if writes({
	"parent": {"metadata": {"namespace": from}}, "target": target, "adopting": true,
	"object": {"kind": "Provider", "metadata": {"name": "p"}},
	"existing": {"spec": {"providerKubeconfigSecret": {"namespace": meant_for}}},
})

test_adoption if {
	adopts("team", usual, "team")
	not adopts("team", usual, "another")
	not adopts("team", "kcp:root:orgs:acme", "team")
	adopts("system", "kcp:root:orgs:acme", "system")
}
