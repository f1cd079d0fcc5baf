package tenon.workspace_paths_test

import data.tenon.access

denied(target) if count(access.deny) > 0 with input as {"plugin": "managedprovider", "use": "target", "target": target}

test_allowed if {
	not denied("kcp:root:providers:system")
	not denied("kcp:root:orgs:partners:acme")
	not denied("secret:team/runtime")
}

test_other_workspaces if {
	denied("kcp:root")
	denied("kcp:root:orgs:partners-evil")
}
