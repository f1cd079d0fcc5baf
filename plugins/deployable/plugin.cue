package deployable

import (
	"tenon.dev/schemas/openmcp"
	"tenon.dev/schemas/tenon"
)

name:        "deployable"
version:     "0.1.0"
description: "Runs each ClusterProvider, ServiceProvider and PlatformService: an init Job, then a Deployment."

crds: [openmcp.#ClusterProvider, openmcp.#ServiceProvider, openmcp.#PlatformService]
parents: [for served in crds {
	kind:      served
	finalizer: "openmcp.cloud/finalizer"
	finalize:  true
	initialStatus: phase: "Progressing"
}]
grants: [
	{verbs: ["read", "write", "delete"], kinds: ["ServiceAccount", "Service"]},
	{verbs: ["read", "write", "delete"], group: "batch", kinds: ["Job"]},
	{verbs: ["write", "delete"], group: "apps", kinds: ["Deployment"]},
	{verbs: ["write", "delete"], group: "rbac.authorization.k8s.io", kinds: ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"]},
	{verbs: ["write"], kinds: ["Namespace"]},
	{verbs: ["read"], kinds: ["Secret"]},
]

config: {
	// Passed to every deployable as --environment.
	environment: *"default" | string & !=""
	// Where the deployables run, and their pull secrets are.
	namespace: *"openmcp-system" | tenon.#DNSLabel
	// Rights beyond the built-in ones. Every entry that matches counts.
	permissions?: [...{
		// Left out, each matches all.
		kind?: "ClusterProvider" | "ServiceProvider" | "PlatformService"
		name?: tenon.#DNSLabel
		// For the Deployment's ClusterRole.
		rules?: [...openmcp.#Rule]
		// For the Job's.
		initRules?: [...openmcp.#Rule]
		// Binds both to cluster-admin instead.
		clusterAdmin?: bool
	}]
}
