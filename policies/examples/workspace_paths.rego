# A ManagedProvider's spec.provider.path is reached with kcp's admin rights.
# This keeps it to these workspaces and those below them.
package tenon.access

provider_workspaces := {"root:providers:system", "root:orgs:partners"}

provider_workspace_is_allowed(path) if {
	some allowed in provider_workspaces
	startswith(concat("", [path, ":"]), concat("", [allowed, ":"]))
}

deny contains msg if {
	input.plugin == "managedprovider"
	startswith(input.target, "kcp:")
	path := trim_prefix(input.target, "kcp:")
	not provider_workspace_is_allowed(path)
	msg := sprintf("workspace %s is not open to providers: use %s", [path, concat(" or ", provider_workspaces)])
}
