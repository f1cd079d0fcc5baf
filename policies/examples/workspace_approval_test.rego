package tenon.workspace_approval_test

import data.tenon.cleanup

provider(annotations) := {"kind": "Provider", "metadata": {"name": "p", "annotations": annotations}}

approved := provider({"example.com/deletion-approved-by": "sam"})

held(plugin, parent, doomed) if {
	messages := cleanup.hold with input as {"plugin": plugin, "parent": parent, "object": doomed}
	contains(concat("", messages), "needs an approval")
}

test_workspace if {
	held("provider", provider({}), {"kind": "Workspace"})
	held("provider", provider({"example.com/deletion-approved-by": ""}), {"kind": "Workspace"})
	not held("provider", approved, {"kind": "Workspace"})
}

test_managed_provider_stops_at_its_provider if {
	held("managedprovider", {}, provider({}))
	not held("managedprovider", {}, approved)
	not held("managedprovider", {}, {"kind": "HelmRelease"})
}
