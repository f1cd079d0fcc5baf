# What the provider plugin may do for a Provider, which is a tenant's: reach kcp
# as its administrator, but only for that Provider's own workspace.
package tenon.lib

provider_workspace_name := concat("-", [input.parent.metadata.name, input.parent.metadata.annotations["kcp.io/cluster"]]) if {
	input.plugin == "provider"
}

provider_workspace_target := concat(":", ["kcp:root:providers", provider_workspace_name])

provider_token_name := concat("-", [input.parent.metadata.name, "provider-token"])

provider_owns_workspace(workspace) if {
	input.target == "kcp:root:providers"
	workspace.kind == "Workspace"
	workspace.metadata.name == provider_workspace_name
}

# The Secret that the configuration of either provider plugin names.
is_kcp_admin_secret(namespace, name) if {
	namespace == input.config.kcp.secret.namespace
	name == input.config.kcp.secret.name
}

# A tenant can edit the targets in its inventory, so the server is checked too.
uses_kcp_as_configured if {
	input.use == "target"
	input.server == input.config.kcp.server
	is_kcp_admin_secret(input.from, input.name)
}
