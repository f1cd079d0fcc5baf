package bootstrap

import (
	"tenon.dev/schemas/platformmesh"
	"tenon.dev/schemas/tenon"
)

name:        "bootstrap"
version:     "0.1.0"
description: "Takes a PlatformMesh to a running kcp and its tree of workspaces."

parents: [{kind: platformmesh.#PlatformMesh, finalizer: "platform-mesh.core.platform-mesh.io/finalizer"}]
crds: [platformmesh.#PlatformMesh]

let manage = ["read", "write", "delete"]
grants: [
	{verbs: manage, kinds: ["Secret"]},
	{verbs: ["read", "write"], kinds: ["Namespace"]},
	{verbs: manage, group: "cert-manager.io", kinds: ["Issuer", "Certificate"]},
	{verbs: manage, group: "druid.gardener.cloud", kinds: ["Etcd"]},
	{verbs: manage, group: "operator.kcp.io", kinds: ["RootShard", "Shard", "FrontProxy", "CacheServer", "Kubeconfig"]},
	{verbs: ["read"], kinds: ["ConfigMap"]},
	// spec.wait may name any kind.
	{verbs: ["read"], group: "*", kinds: ["*"]},

	{targets: ["kcp"], verbs: manage, group: "tenancy.kcp.io", kinds: ["Workspace", "WorkspaceType"]},
	{targets: ["kcp"], verbs: manage, group: "apis.kcp.io", kinds: ["APIExport", "APIBinding"]},
	{targets: ["kcp"], verbs: ["read", "write"], group: "apis.kcp.io", kinds: ["APIResourceSchema", "APIExportEndpointSlice"]},
	{targets: ["kcp"], verbs: manage, group: "rbac.authorization.k8s.io", kinds: ["ClusterRole"]},
]

config: {
	kcp: {
		// The front proxy as pods reach it. Unset, it is the front proxy's Service.
		server?: =~"^https://[^/?#@\\s]+/?$" @tenon(want="a URL without a path, such as https://kcp.example.com:8443")
	}
	// A PlatformMesh in one of these may reach other namespaces.
	platformNamespaces: *["platform-mesh-system"] | [...tenon.#DNSLabel]
	// The kubeconfigs of a PlatformMesh that lists no providerConnections.
	providerConnections: *[
		{secret: "account-operator-kubeconfig", path: "root:platform-mesh-system", adminAuth: true},
		{secret: "security-operator-kubeconfig", path: "root:platform-mesh-system", adminAuth: true},
	] | [...platformmesh.#Connection]

	providerCRD: #crdOf: platformmesh.#Provider
}

// An APIResourceSchema that the owner supplies. kcp checks the rest.
#APIResourceSchema: {
	apiVersion!: "apis.kcp.io/v1alpha1"
	kind!:       "APIResourceSchema"
	metadata!: {
		name!: tenon.#DNSName
		...
	}
	spec!: {
		group!: tenon.#DNSName
		names!: {
			plural!:   string
			singular!: string
			kind!:     string
			listKind!: string
			...
		}
		scope!: "Cluster" | "Namespaced"
		versions!: [...{name!: string, schema!: {...}, ...}]
		...
	}
}
