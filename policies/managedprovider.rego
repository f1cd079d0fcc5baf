# Where the kubeconfig of a ManagedProvider's Provider is, for the other
# managedprovider_*.rego files.
package tenon.lib

managed_provider_path := path if {
	path := input.parent.spec.provider.path
} else := "root:providers:system"

managed_kubeconfig_name := name if {
	name := input.parent.spec.providerKubeconfigSecret.name
	name != ""
} else := concat("-", [input.parent.metadata.name, "provider-kubeconfig"])

is_managed_kubeconfig(target, namespace, name) if {
	input.plugin == "managedprovider"
	target == concat(":", ["kcp", managed_provider_path])
	namespace == parent_namespace
	name == managed_kubeconfig_name
}
