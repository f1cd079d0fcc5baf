package platformmesh

import (
	"list"

	"tenon.dev/schemas/tenon"
)

#ManagedProvider: #ProvidersKind & {
	kind:        "ManagedProvider"
	plural:      "managedproviders"
	description: "A service of the platform: its Provider in kcp, a copy of that one's kubeconfig, and its charts."
	columns: [
		{name: "Phase", jsonPath: ".status.phase"},
		{name: "Ready", jsonPath: ".status.conditions[?(@.type=='Ready')].status"},
	]
	spec: {
		// The PlatformMesh, in this namespace, that must be Ready first.
		platformMeshRef!: name!: tenon.#DNSName
		// The charts to install, each once the one before it is ready.
		runtimeDeployments!: [...#RuntimeDeployment] & list.MinItems(1) & list.MaxItems(100)
		// The Provider to create or adopt.
		provider?: {
			// Its workspace. Unset, it is root:providers:system.
			path?: =~"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$" @tenon(want="a workspace path such as root:providers:system")
			// Unset, it is the ManagedProvider's name.
			name?: "" | tenon.#DNSName
		}
		// Where the kubeconfig goes, in the runtime cluster's namespace of this name.
		providerKubeconfigSecret?: {
			// Unset, it is the ManagedProvider's name and "-provider-kubeconfig".
			name?: "" | tenon.#DNSName
			// Unset, it is "kubeconfig".
			key?: "" | #ProviderSecretKey
		}
		// A Secret in this namespace whose key "kubeconfig" leads to the runtime
		// cluster. Unset, the runtime is this cluster.
		runtimeKubeconfigSecretName?: "" | tenon.#DNSName
		// Replaces the address of kcp's front proxy in the kubeconfig.
		providerHostOverride?: #ProviderHost
		// Deletes the Provider, and so its workspace, along with this object.
		cleanupOnDelete?: bool
	}
	status: #ProviderStatus
}

// One chart, from exactly one of flux and ocm.
#RuntimeDeployment: {
	// A chart in an OCI registry or a Helm repository.
	flux?: {
		type: *"oci" | "helm"
		// For oci, a host and a base path. For helm, the repository's URL.
		registry!: #ChartLocation
		// The chart's path under the registry, or its name in the repository.
		chart!: #ChartLocation
		// The chart's version, which for oci is its tag.
		version!: string & !=""
		// Helm values.
		values?: {...}
		// Uses plain HTTP, unless a Helm repository's URL has a scheme.
		insecure?: bool
	}
	// A chart that is a resource of an OCM component.
	ocm?: {
		// The host and base path of the registry that holds the component.
		registry!: #ChartLocation
		// The component's full name.
		component!: #ChartLocation
		// The component's version, or a range.
		version!: string & !=""
		// The resource that is the chart. Unset, it is "chart".
		resourceName?: string
		// The component references that lead to the resource.
		referencePath?: [...{name!: string & !=""}]
		// Names the objects made for this entry. Unset, it comes from
		// resourceName, referencePath or component.
		name?: string
		// Helm values.
		values?: {...}
		// Allows plain HTTP to the registry.
		insecure?: bool
	}

	#rules: "give exactly one of flux and ocm": len([if flux != _|_ {1}, if ocm != _|_ {1}]) == 1
} @tenon(cel="has(self.flux) != has(self.ocm)", message="give exactly one of flux and ocm")

#ChartLocation: =~"^[^\\s]*[^\\s:/]/*$" @tenon(want="a name or URL without spaces")
