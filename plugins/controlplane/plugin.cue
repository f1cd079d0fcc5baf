package controlplane

import (
	"tenon.dev/schemas/openmcp"
	"tenon.dev/schemas/tenon"
)

name:        "controlplane"
version:     "0.1.0"
description: "Gets each ManagedControlPlane a cluster, and kubeconfigs for those who may use it."
configKey:   "managedControlPlane"

_kinds: [openmcp.#ManagedControlPlane, openmcp.#ManagedControlPlaneV2, openmcp.#ControlPlane]
crds: [for served in _kinds {kind: served, home: "onboarding"}]
parents: [for served in _kinds {
	kind:      served
	home:      "onboarding"
	finalizer: "core.openmcp.cloud/mcp"
	finalize:  true
	initialStatus: phase: "Progressing"
}]
grants: [
	{verbs: ["write"], group: "core.openmcp.cloud", kinds: ["ManagedControlPlane", "ManagedControlPlaneV2"]},
	{verbs: ["write"], group: "core.open-control-plane.io", kinds: ["ControlPlane"]},
	{verbs: ["read"], kinds: ["Namespace"]},
	{verbs: ["read", "write", "delete"], kinds: ["Secret"]},
	// The kinds that ServiceProviders register. A custom resource's group has a dot.
	{verbs: ["read", "delete"], group: "*.*", kinds: ["*"]},

	{targets: ["host"], verbs: ["read", "write", "delete"], kinds: ["Namespace"]},
	{targets: ["host"], verbs: ["read", "write", "delete"], group: "clusters.openmcp.cloud", kinds: ["ClusterRequest", "AccessRequest"]},
	{targets: ["host"], verbs: ["read"], group: "clusters.openmcp.cloud", kinds: ["Cluster"]},
	{targets: ["host"], verbs: ["read"], group: "openmcp.cloud", kinds: ["ServiceProvider"]},
	{targets: ["host"], verbs: ["read"], kinds: ["Secret"]},
]

config: {
	// The cluster that holds the control planes. The default is the hosting cluster.
	onboarding?: tenon.#Target
	// The purpose of a control plane's ClusterRequest, unless a label names another.
	mcpClusterPurpose: *"mcp" | string & !=""
	// The issuer that spec.iam.oidc.defaultProvider stands for.
	defaultOIDCProvider?: openmcp.#Issuer & {name: *"openmcp" | string}
	// Runs each control plane that often, though nothing changed. 0 is never.
	reconcileMCPEveryXDays: *0 | int & >=0 & <=36500
	// The Cluster's endpoints to show in a control plane's status.
	exposedEndpoints?: [...{name!: string & !="", renameTo?: string}]
}
