package managedprovider

import "tenon.dev/schemas/platformmesh"

name:        "managedprovider"
version:     "0.1.0"
description: "Onboards a service: a Provider in kcp, a copy of its kubeconfig, and the service's charts."

parents: [{
	kind:     platformmesh.#ManagedProvider
	finalize: true
	initialStatus: phase: "Pending"
}]
crds: [platformmesh.#ManagedProvider]
grants: [
	{verbs: ["read"], group: "core.platform-mesh.io", kinds: ["PlatformMesh"]},
	{verbs: ["read", "write", "delete"], group: "providers.platform-mesh.io", kinds: ["Provider"], targets: ["kcp"]},
	{verbs: ["read"], kinds: ["Secret"], targets: ["kcp"]},
	{verbs: ["read", "write", "delete"], kinds: ["Secret"], targets: ["parent", "secret"]},
	{verbs: ["read", "write"], kinds: ["Namespace"], targets: ["secret"]},
	{verbs: ["read", "write", "delete"], group: "delivery.ocm.software", kinds: ["Repository", "Component", "Resource"], targets: ["parent", "secret"]},
	{verbs: ["read", "write", "delete"], group: "source.toolkit.fluxcd.io", kinds: ["OCIRepository", "HelmRepository"]},
	{verbs: ["read", "write", "delete"], group: "helm.toolkit.fluxcd.io", kinds: ["HelmRelease"]},
]

config: kcp: platformmesh.#ProviderKCP
