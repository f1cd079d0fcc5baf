# A ManagedProvider reaches kcp as its administrator. Of the Secrets there, it
# reads only its Provider's kubeconfig, in the namespace named like its own.
# examples/workspace_paths.rego also limits the workspaces.
package tenon.access

import data.tenon.lib

exempt contains "kcp's administrator makes a ManagedProvider's Provider" if {
	input.plugin == "managedprovider"
	startswith(input.target, "kcp:")
	lib.uses_kcp_as_configured
}

exempt contains "a ManagedProvider's own kubeconfig" if {
	input.use == "read"
	lib.is_managed_kubeconfig(input.target, input.from, input.name)
}
