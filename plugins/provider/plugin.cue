package provider

import (
	"tenon.dev/schemas/platformmesh"
	"tenon.dev/schemas/tenon"
)

name:        "provider"
version:     "0.1.0"
description: "Gives each Provider in kcp a workspace, and a kubeconfig that administers it."

// kcp serves the kind from an APIExport, so there is no CRD to install.
parents: [{
	kind:     platformmesh.#Provider
	home:     "kcp"
	finalize: true
	initialStatus: phase: "Pending"
}]
grants: [
	{verbs: ["read", "write", "delete"], group: "tenancy.kcp.io", kinds: ["Workspace"], targets: ["kcp"]},
	{verbs: ["read", "write", "delete"], group: "rbac.authorization.k8s.io", kinds: ["ClusterRoleBinding"], targets: ["kcp"]},
	{verbs: ["read", "write", "delete"], kinds: ["ServiceAccount", "Secret"], targets: ["kcp"]},
	{verbs: ["read", "write"], kinds: ["Namespace"], targets: ["kcp"]},
	// For the certificate authority in the administrator's kubeconfig.
	{verbs: ["read"], kinds: ["Secret"], targets: ["host"]},
]

config: {
	kcp: {
		platformmesh.#ProviderKCP

		// Providers are served in every workspace that binds the APIExport of this path and name.
		path:   *"root:platform-mesh-system" | string & !=""
		export: *"providers.platform-mesh.io" | tenon.#DNSName
	}
	// The server in the kubeconfig of a Provider without a hostOverride. Unset, it is kcp.server.
	frontProxyURL?: platformmesh.#ProviderServer
}
