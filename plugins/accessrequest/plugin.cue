package accessrequest

import (
	"tenon.dev/schemas/openmcp"
	"tenon.dev/schemas/tenon"
)

name:        "accessrequest"
version:     "0.1.0"
description: "Routes each AccessRequest to its Cluster's provider, and as a provider answers it with a kubeconfig."
configKey:   "accessRequest"

parents: [{
	kind:     openmcp.#AccessRequest
	finalize: true
	// Once a request is routed to another provider, its status is that provider's.
	status:    "plugin"
	condition: "Ready"
	initialStatus: {phase: "Pending", observedGeneration: 0}
}]
crds: [openmcp.#AccessRequest, openmcp.#ClusterProfile]
grants: [
	{verbs: ["read"], group: "clusters.openmcp.cloud", kinds: ["Cluster", "ClusterRequest", "ClusterProfile"]},
	{verbs: ["write", "delete"], group: "clusters.openmcp.cloud", kinds: ["AccessRequest"]},
	{verbs: ["read", "write", "delete"], kinds: ["Secret"]},

	{targets: ["secret"], verbs: ["write"], kinds: ["Namespace"]},
	{targets: ["secret"], verbs: ["write", "delete", "token"], kinds: ["ServiceAccount"]},
	{targets: ["secret"], verbs: ["write", "delete"], group: "rbac.authorization.k8s.io", kinds: ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"]},
	{targets: ["secret"], verbs: ["write", "delete"], group: "authentication.gardener.cloud", kinds: ["OpenIDConnect"]},
	{targets: ["secret"], verbs: ["read"], group: "apiextensions.k8s.io", kinds: ["CustomResourceDefinition"]},
]

config: {
	// Other requests are ignored.
	selector?: tenon.#Selector
	// Whether to label each request with the provider of its Cluster.
	routing: *true | bool
	// Whether to answer the requests that are routed to providerName.
	fulfilment:   *true | bool
	providerName: *"tenon" | tenon.#DNSLabel
	// Keeps apart the accounts of landscapes that share a cluster.
	environment: *"default" | string & !=""
}
