// Package openmcp describes the APIs of an openMCP landscape.
package openmcp

import (
	"list"
	"strings"

	"tenon.dev/schemas/tenon"
)

// The status that these kinds share.
#Status: {
	tenon.#Status

	// The state in one word.
	phase?: string
}

// An object in the same namespace, or in none.
#LocalRef: {
	name: *"" | string
} @tenon(atomic)

// An object in any namespace.
#NamespacedRef: {
	name!:      string
	namespace!: string
}

#ClustersKind: tenon.#Kind & {
	group:   "clusters.openmcp.cloud"
	version: "v1alpha1"
	labels: "openmcp.cloud/cluster": "platform"
}

#ClusterSpec: {
	// The ClusterProfile that says which provider builds the cluster.
	profile!: string @tenon(immutable)
	// Whether several requests may share the cluster.
	tenancy!: "Exclusive" | "Shared"
	// What the cluster may be used for.
	purposes?: [...string] & list.MinItems(1)
	kubernetes?: {
		// The Kubernetes version to run.
		version?: string
	}
	// Objects that hold settings for the provider.
	clusterConfigs?: [...#LocalRef]
	// One object that holds settings for the provider.
	clusterConfigRef?: {
		apiGroup?: string
		kind?:     string
		// Another spelling of kind.
		Kind?: string
		name?: string
	}
}

#Cluster: #ClustersKind & {
	kind:        "Cluster"
	plural:      "clusters"
	description: "A Kubernetes cluster for a provider to build."
	columns: [
		{name: "Purposes", jsonPath: ".spec.purposes"},
		{name: "Phase", jsonPath: ".status.phase"},
		{name: "Version", jsonPath: #".metadata.labels.clusters\.openmcp\.cloud/k8sversion"#},
		{name: "Provider", jsonPath: #".metadata.labels.clusters\.openmcp\.cloud/provider"#},
		{name: "Profile", jsonPath: ".spec.profile", priority: 10},
		{name: "Info", jsonPath: #".metadata.annotations.clusters\.openmcp\.cloud/providerinfo"#, priority: 10},
		{name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date"},
	]
	selectable: [".spec.profile"]
	spec: #ClusterSpec
	status: {
		#Status

		// The URL of the API server.
		apiServer?: string
		// Addresses that the cluster can be reached at.
		endpoints?: [...{name!: string, url!: string}]
		// Whatever else the provider records.
		providerStatus?: {...}
	}
}

#ClusterRequest: #ClustersKind & {
	kind:        "ClusterRequest"
	plural:      "clusterrequests"
	description: "Asks for a cluster, new or shared, that serves a purpose."
	shortNames: ["cr", "creq"]
	columns: [
		{name: "Purpose", jsonPath: ".spec.purpose"},
		{name: "Phase", jsonPath: ".status.phase"},
		{name: "Cluster", jsonPath: ".status.cluster.name"},
		{name: "Cluster-NS", jsonPath: ".status.cluster.namespace"},
	]
	selectable: [".spec.purpose", ".status.phase"]
	spec: {
		// Picks one of the scheduler's purpose mappings.
		purpose!: strings.MinRunes(1)
		// Keeps a deleted request until a cluster deleted on its account is
		// gone. Unset, that holds for Exclusive clusters only.
		waitForClusterDeletion?: bool
	} @tenon(immutable)
	status: {
		#Status

		// The Cluster that was granted.
		cluster?: #NamespacedRef @tenon(immutable)
	} @tenon(cel="!has(oldSelf.cluster) || has(self.cluster)", message="cluster stays once it is set")
}

#ClusterProfile: #ClustersKind & {
	kind:        "ClusterProfile"
	plural:      "clusterprofiles"
	scope:       "Cluster"
	description: "A kind of cluster that a provider offers."
	shortNames: ["cprof", "profile"]
	columns: [
		{name: "Provider", jsonPath: ".spec.providerRef.name"},
		{name: "Config", jsonPath: ".spec.providerConfigRef.name"},
	]
	selectable: [".spec.providerRef.name", ".spec.providerConfigRef.name"]
	spec: {
		// The ClusterProvider that builds such clusters.
		providerRef!: #LocalRef
		// The provider's settings for them.
		providerConfigRef!: #LocalRef
		// The Kubernetes versions on offer.
		supportedVersions!: [...{
			version!:    strings.MinRunes(5)
			deprecated?: bool
		}]
	}
}
