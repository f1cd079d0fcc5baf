# A ManagedProvider copies its Provider's kubeconfig, and may adopt a Provider
# that puts it in the namespace named like its own.
package tenon.apply

import data.tenon.lib

exempt_source contains source if {
	some source in input.sources
	lib.is_managed_kubeconfig(source.target, source.namespace, source.name)
}

exempt contains "the Provider is meant for this namespace" if {
	input.plugin == "managedprovider"
	input.object.kind == "Provider"
	object.get(input.existing, ["spec", "providerKubeconfigSecret", "namespace"], "default") == lib.parent_namespace
	managed_provider_may_adopt_here
}

# Namespaces of any other workspace are someone else's to name, so a Provider
# there is adopted only from the namespace that holds kcp's keys anyway.
managed_provider_may_adopt_here if input.target == "kcp:root:providers:system"

managed_provider_may_adopt_here if lib.parent_namespace == input.config.kcp.secret.namespace
