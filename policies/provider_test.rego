package tenon.provider_test

import data.tenon.access
import data.tenon.apply
import data.tenon.cleanup

subject := {
	"plugin": "provider", "home": "kcp:c1",
	"parent": {"metadata": {"name": "p", "annotations": {"kcp.io/cluster": "c1"}}},
	"config": {"kcp": {"secret": {"namespace": "system", "name": "admin"}, "server": "https://kcp"}},
}

own := "kcp:root:providers:p-c1"

other := "kcp:root:providers:p-c2"

reaches(question) if count(access.deny) == 0 with input as object.union_n([subject, {"kind": "Secret", "group": ""}, question])

writes(question) if count(apply.deny) == 0 with input as object.union_n([subject, {"sources": [], "adopting": false}, question])

deletes(question) if count(cleanup.hold) == 0 with input as object.union(subject, question)

secret := {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "default", "name": "s"}}

workspace(name) := {"apiVersion": "tenancy.kcp.io/v1alpha1", "kind": "Workspace", "metadata": {"name": name}}

test_the_admin_kubeconfig_leads_only_to_its_own_workspace if {
	admin := {"use": "target", "from": "system", "name": "admin", "server": "https://kcp", "target": own}
	reaches(admin)
	reaches(object.union(admin, {"target": "kcp:root:providers"}))
	not reaches(object.union(admin, {"target": other}))
	not reaches(object.union(admin, {"server": "https://elsewhere"}))
	not reaches(object.union(admin, {"name": "another"}))
	not reaches(object.union(admin, {"plugin": "another"}))
}

test_only_its_own_token_is_read if {
	token := {"use": "read", "from": "default", "name": "p-provider-token", "target": own}
	reaches(token)
	not reaches(object.union(token, {"target": other}))
	not reaches(object.union(token, {"name": "another"}))
}

test_secrets_are_written_only_in_its_own_workspace if {
	writes({"target": own, "object": secret})
	not writes({"target": other, "object": secret})
	not writes({"target": own, "object": secret, "plugin": "another"})
}

test_only_its_own_workspace_is_adopted if {
	writes({"target": "kcp:root:providers", "adopting": true, "object": workspace("p-c1")})
	not writes({"target": "kcp:root:providers", "adopting": true, "object": workspace("system")})
}

draws_on_admin(path) if writes({"target": "parent", "object": secret, "sources": [{
	"kind": "Secret", "target": "host", "namespace": "system", "name": "admin", "key": "kubeconfig", "path": path,
}]})

test_the_admin_kubeconfig_gives_only_its_authority if {
	draws_on_admin("$cluster/certificate-authority-data")
	not draws_on_admin("$user/client-key-data")
	not draws_on_admin("")
}

test_its_workspace_goes_only_with_it if {
	doomed := {"target": "kcp:root:providers", "reason": "parentDeleted", "object": workspace("p-c1")}
	deletes(doomed)
	not deletes(object.union(doomed, {"reason": "pruned"}))
	not deletes(object.union(doomed, {"object": workspace("system")}))
}
