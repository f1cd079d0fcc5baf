# See provider.rego.
package tenon.access

import data.tenon.lib

exempt contains "kcp's administrator makes a Provider's workspace" if {
	input.plugin == "provider"
	input.target in {"kcp:root:providers", lib.provider_workspace_target}
	lib.uses_kcp_as_configured
}

exempt contains "a Provider's own token" if {
	input.use == "read"
	input.target == lib.provider_workspace_target
	input.from == "default"
	input.name == lib.provider_token_name
}

# provider_apply.rego limits what may be taken from it.
exempt contains "the front proxy's certificate authority" if {
	input.plugin == "provider"
	input.use == "read"
	input.target == "host"
	lib.is_kcp_admin_secret(input.from, input.name)
}
