# A PlatformMesh in one of the plugin's platformNamespaces may run kcp, and
# leave kubeconfigs, in other namespaces. Any other keeps to its own.
# bootstrap_access.rego and bootstrap_apply.rego build on this.
package tenon.lib

bootstrap_platform if {
	input.plugin == "bootstrap"
	parent_namespace in input.config.platformNamespaces
}

# The Secrets that cert-manager and kcp-operator make at the plugin's request.
bootstrap_credential(name) if name in {"kubeconfig-kcp-admin", "rebac-authz-webhook-cert"}

bootstrap_credential(name) if endswith(name, "-issued")

bootstrap_confined(namespace) := sprintf(
	"a PlatformMesh in namespace %s may not reach %s: set kcp.namespace to its own and stay there, or add it to bootstrap.platformNamespaces",
	[parent_namespace, place("parent", namespace)],
)
