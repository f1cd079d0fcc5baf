# See provider.rego.
package tenon.apply

import data.tenon.lib

exempt contains "a Provider's own workspace" if lib.provider_owns_workspace(input.object)

exempt contains "inside a Provider's own workspace" if input.target == lib.provider_workspace_target

exempt_source contains source if {
	some source in input.sources
	source.target == lib.provider_workspace_target
	source.namespace == "default"
	source.name == lib.provider_token_name
}

# Of the administrator's kubeconfig, only the certificate authority, which is public.
exempt_source contains source if {
	input.plugin == "provider"
	some source in input.sources
	source.target == "host"
	lib.is_kcp_admin_secret(source.namespace, source.name)
	source.path == "$cluster/certificate-authority-data"
}
