package openmcp

import (
	"list"
	"strings"

	"tenon.dev/schemas/tenon"
)

#ControlPlaneKind: tenon.#Kind & {
	version:     "v2alpha1"
	description: "Orders a cluster, and says who may use it."
	labels: "openmcp.cloud/cluster": "onboarding"
	columns: [{name: "Phase", jsonPath: ".status.phase"}]
	selectable: [".status.phase"]
	spec: iam: {
		oidc?: {
			// Rights for users of the platform's own issuer.
			defaultProvider?: roleBindings?: [...#RoleBinding]
			// Further issuers, each with its users' rights.
			extraProviders?: [...{#Issuer, roleBindings!: [...#RoleBinding]}] & list.MaxItems(64)
		}
		// Each gets a kubeconfig with a ServiceAccount's token.
		tokens?: [...{
			#Token
			name!: =~"^[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-_a-z0-9]*[a-z0-9])?)*$" & strings.MaxRunes(63) @tenon(want="a name of lower-case letters, digits and inner -, _ and .")
		}] & list.MaxItems(64)
	}
	status: {
		#Status

		// The Secret with each kubeconfig, by token_NAME or oidc_NAME.
		access?: [string]: #LocalRef
		// The Cluster's endpoints that the platform exposes.
		endpoints?: [...{name!: string, url!: string}]
	}
}

#ControlPlane: #ControlPlaneKind & {
	group:  "core.open-control-plane.io"
	kind:   "ControlPlane"
	plural: "controlplanes"
	shortNames: ["cp", "ctrlp"]
}

#ManagedControlPlaneV2: #ControlPlaneKind & {
	group:  "core.openmcp.cloud"
	kind:   "ManagedControlPlaneV2"
	plural: "managedcontrolplanev2s"
	shortNames: ["mcpv2"]
}

#ManagedControlPlane: #ControlPlaneKind & {
	group:  "core.openmcp.cloud"
	kind:   "ManagedControlPlane"
	plural: "managedcontrolplanes"
	shortNames: ["mcp"]
}
