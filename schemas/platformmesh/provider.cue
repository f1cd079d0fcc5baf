package platformmesh

import (
	"strings"

	"tenon.dev/schemas/tenon"
)

#ProvidersKind: tenon.#Kind & {
	group:   "providers.platform-mesh.io"
	version: "v1alpha1"
}

#ProviderStatus: {
	tenon.#Status

	// The state in one word.
	phase?: string
	// The Secret that holds the provider's kubeconfig.
	providerKubeconfigSecretRef?: {
		name?:      string
		namespace?: string
	} @tenon(atomic)
}

// The start of a kubeconfig's server. Empty is the same as unset.
#ProviderHost: =~"^(https?://[^/?#@\\s]+(/[^?#\\s]*)?)?$" @tenon(want="a URL such as https://kcp.example.com:8443")

#ProviderSecretKey: =~"^[-._A-Za-z0-9]+$" & strings.MaxRunes(253) @tenon(want="a Secret's key (letters, digits, -, _ and .)")

#Provider: #ProvidersKind & {
	kind:        "Provider"
	plural:      "providers"
	scope:       "Cluster"
	description: "Asks for a kcp workspace, and a kubeconfig that administers it."
	columns: [
		{name: "Phase", jsonPath: ".status.phase"},
		{name: "KubeconfigSecret", jsonPath: ".status.providerKubeconfigSecretRef.name"},
		{name: "Ready", jsonPath: ".status.conditions[?(@.type=='Ready')].status"},
	]
	spec: {
		// Replaces the address of kcp's front proxy in the kubeconfig.
		hostOverride?: #ProviderHost
		// Where in this workspace to put the kubeconfig.
		providerKubeconfigSecret?: {
			// Unset, it is "default".
			namespace?: tenon.#DNSLabel
			// Unset, it is the Provider's name and "-provider-kubeconfig".
			name?: tenon.#DNSName
			// Unset, it is "kubeconfig".
			key?: #ProviderSecretKey
		}
	}
	status: #ProviderStatus
}

// How the provider plugins reach kcp. The defaults are what a PlatformMesh makes.
#ProviderKCP: {
	// The Secret, on the hosting cluster, with an administrator's kubeconfig.
	secret: {
		namespace: *"platform-mesh-system" | tenon.#DNSLabel
		name:      *"kubeconfig-kcp-admin" | tenon.#DNSName
		key:       *"kubeconfig" | #ProviderSecretKey
	}
	// Replaces that kubeconfig's server, which is the address for outsiders.
	server: *"https://frontproxy-front-proxy.platform-mesh-system:8443" | #ProviderServer
}

#ProviderServer: =~"^https://[^/?#@\\s]+(/[^?#\\s]*)?$" @tenon(want="a URL such as https://kcp.example.com:8443")
