package tenon.providerinterface_test

import data.tenon.access
import data.tenon.apply

spec := {"region": "east", "identityRef": {"apiVersion": "v1", "kind": "Secret", "name": "cloud", "namespace": "team"}}

east := {"spec": {"kubeConfig": {"name": "east"}}}

west := {"spec": {"clusterDeployment": {"namespace": "infra", "name": "west"}}}

world := {
	["Credential", "kcm-system", "cloud"]: {"spec": object.union(spec, {"identityRef": {"namespace": "kcm-system"}})},
	["Region", "", "east"]: east,
	["Region", "", "west"]: west,
}

get(_, kind, namespace, name) := world[[kind, namespace, name]]

granted := {
	"plugin": "providerinterface", "home": "host", "target": "parent",
	"config": {"systemNamespace": "kcm-system", "sourceNamespaces": ["vault"]},
	"parent": {"kind": "Credential", "metadata": {"name": "cloud", "namespace": "team"}, "spec": spec},
}

read := object.union(granted, {"use": "read", "server": "", "group": "", "kind": "Secret", "name": "cloud", "from": "kcm-system"})

source := {"kind": "Secret", "target": "parent", "namespace": "kcm-system", "name": "cloud", "key": "k"}

write := object.union(granted, {
	"target": "secret:kcm-system/east", "adopting": false, "sources": [source],
	"object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud", "namespace": "team"}},
})

may_read(change) if {
	count(access.deny) == 0 with input as object.union(read, change) with tenon.get as get with tenon.list as [east, west]
}

may_write(change) if count(apply.deny) == 0 with input as object.union(write, change) with tenon.get as get

forgeries := [
	{"parent": {"metadata": {"name": "mine"}}},
	{"parent": {"spec": {"identityRef": {"name": "other"}}}},
	{"parent": {"spec": {"region": "west"}}},
	{"parent": {"kind": "ClusterDeployment"}},
	{"plugin": "another"},
]

test_only_a_likeness_of_the_platforms_credential_reaches_its_secrets if {
	may_read({})
	may_write({})
	every forgery in forgeries {
		not may_read(forgery)
		not may_write(forgery)
	}
}

test_sources_are_the_system_namespace_and_the_configured_ones if {
	may_read({"from": "vault"})
	not may_read({"from": "other"})
	not may_read({"from": "other", "kind": "ConfigMap"})
	may_write({"sources": [object.union(source, {"namespace": "vault"})]})
	not may_write({"sources": [object.union(source, {"namespace": "other"})]})
	not may_write({"sources": [object.union(source, {"name": "renamed"})]})
}

test_the_platform_may_point_anywhere_but_not_copy_from_there if {
	platform := {"from": "other", "parent": {"metadata": {"namespace": "kcm-system"}}}
	may_read(object.union(platform, {"parent": {"spec": {"region": ""}}}))
	not may_read(platform)
}

test_only_a_regions_kubeconfig_is_used_and_only_for_its_own_server if {
	use := {"use": "target", "target": "secret:kcm-system/east", "name": "east"}
	may_read(use)
	may_read({"use": "target", "target": "secret:infra/west-kubeconfig", "from": "infra"})
	not may_read(object.union(use, {"target": "secret:kcm-system/admin"}))
	not may_read(object.union(use, {"server": "https://example.com"}))
}

test_copies_stay_in_the_credentials_own_region_and_namespaces if {
	may_read({"target": "secret:kcm-system/east", "from": "team"})
	not may_read({"target": "secret:kcm-system/east", "from": "other"})
	may_write({"object": {"metadata": {"namespace": "kcm-system"}}})
	not may_write({"object": {"metadata": {"namespace": "other"}}})
	not may_write({"target": "secret:infra/west-kubeconfig"})
	not may_write({"target": "parent", "object": {"metadata": {"namespace": "kcm-system"}}})
}

test_a_tenant_adopts_only_a_copy if {
	may_write({"adopting": true, "existing": {"metadata": {"labels": {"k0rdent.mirantis.com/managed": "true"}}}})
	not may_write({"adopting": true, "existing": {"metadata": {}}})
}

test_kubernetes_own_kinds_are_never_copied if {
	may_write({"sources": [], "object": {"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "AzureClusterIdentity"}})
	not may_write({"sources": [], "object": {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"}})
}
