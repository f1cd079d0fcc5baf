package tenon.tenant_access_test

import data.tenon.access

namespaced := {"plugin": "any", "home": "host", "parent": {"metadata": {"name": "p", "namespace": "team"}}}

platform := {"plugin": "any", "home": "host", "parent": {"metadata": {"name": "p"}}}

remote := object.union(namespaced, {"home": "connection:onboarding"})

in_workspace := object.union(platform, {"home": "kcp:root:a"})

denied(who, use, target, from) if {
	asked := {"use": use, "target": target, "group": "", "kind": "Secret", "name": "s", "from": from}
	count(access.deny) > 0 with input as object.union(who, asked)
}

test_own_secrets_are_readable if {
	not denied(namespaced, "read", "parent", "team")
	not denied(namespaced, "read", "secret:team/cluster", "kube-system")
	not denied(in_workspace, "read", "parent", "default")
}

test_other_namespaces_are_not if {
	denied(namespaced, "read", "parent", "other")
	denied(namespaced, "read", "parent", "")
	denied(namespaced, "read", "secret:team-b/cluster", "team")
}

test_the_same_name_on_another_cluster_is_another_namespace if {
	denied(namespaced, "read", "connection:x", "team")
	denied(namespaced, "read", "kcp:root", "team")
	denied(remote, "read", "host", "team")
	denied(remote, "read", "secret:team/cluster", "team")
	denied(in_workspace, "read", "host", "")
}

test_only_a_kubeconfig_beside_the_parent_is_usable if {
	not denied(namespaced, "target", "secret:team/s", "team")
	not denied(namespaced, "target", "kcp:root", "team")
	denied(namespaced, "target", "secret:other/s", "other")
	denied(namespaced, "target", "kcp:root", "other")
	denied(remote, "target", "secret:team/s", "team")
	denied(in_workspace, "target", "kcp:root", "system")
}

test_the_platform_is_no_tenant if {
	not denied(platform, "read", "connection:x", "other")
	not denied(platform, "target", "secret:other/s", "other")
}

test_other_kinds_and_connections_are_open if {
	every asked in [
		{"use": "read", "target": "parent", "group": "", "kind": "ConfigMap", "name": "c", "from": "other"},
		{"use": "read", "target": "parent", "group": "example.com", "kind": "Secret", "name": "c", "from": "other"},
		{"use": "target", "target": "connection:x", "group": "", "kind": "", "name": "", "from": ""},
	] {
		count(access.deny) == 0 with input as object.union(namespaced, asked)
	}
}

test_exemption if {
	not denied(namespaced, "read", "parent", "other") with access.exempt as {"why"}
	not denied(namespaced, "target", "secret:other/s", "other") with access.exempt as {"why"}
}
