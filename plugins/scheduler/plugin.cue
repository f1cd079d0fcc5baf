package scheduler

import (
	"tenon.dev/schemas/openmcp"
	"tenon.dev/schemas/tenon"
)

name:        "scheduler"
version:     "0.1.0"
description: "Places each ClusterRequest on a new or shared Cluster."

parents: [
	{
		kind:      openmcp.#ClusterRequest
		finalizer: "clusters.openmcp.cloud/request"
		finalize:  true
		initialStatus: phase: "Pending"
	},
	// A Cluster is a parent so that claims of requests that are gone get swept.
	{kind: openmcp.#Cluster, status: "none", finalizer: "", finalize: true},
]
crds: [openmcp.#ClusterRequest, openmcp.#Cluster]
places: [openmcp.#Cluster]
grants: [
	{verbs: ["read", "write", "delete"], group: "clusters.openmcp.cloud", kinds: ["Cluster"]},
	{verbs: ["read", "write"], group: "clusters.openmcp.cloud", kinds: ["ClusterRequest"]},
]

config: {
	// Where to look for a Cluster to share: everywhere, or in the target namespace.
	scope: *"Cluster" | "Namespaced"
	// How to choose among Clusters that have room.
	strategy: *"Balanced" | "Simple" | "Random"
	selectors: {
		// Other requests are ignored.
		requests?: tenon.#Selector
		// Other Clusters are not seen.
		clusters?: tenon.#Selector
	}
	purposeMappings: [#Purpose]: {
		// The Cluster to create when none can be shared.
		template: {
			metadata: {
				name?:         string
				generateName?: string
				namespace?:    "" | tenon.#DNSLabel
				labels?:       tenon.#Labels
				annotations?:  tenon.#Annotations
			}
			spec: openmcp.#ClusterSpec & {profile!: !=""}
		}
		// Narrows selectors.clusters for this purpose.
		selector?: tenon.#Selector
		// How many requests may share a Cluster. 0 is any number.
		tenancyCount: *0 | int & >=0

		// A Cluster that its own selectors miss would be created again for every request.
		#rules: {
			let labels = [if template.metadata.labels != _|_ {template.metadata.labels}, {}][0]
			if selector != _|_ {
				"template.metadata.labels: must match this purpose's selector": (tenon.#Match & {#selector: selector, #labels: labels}).ok
			}
			if selectors.clusters != _|_ {
				"template.metadata.labels: must match selectors.clusters": (tenon.#Match & {#selector: selectors.clusters, #labels: labels}).ok
			}
			"tenancyCount: must be 0 when the template's tenancy is Exclusive": tenancyCount == 0 || template.spec.tenancy == "Shared"
		}
	}
}

#Purpose: string & !="" @tenon(want="a purpose, which cannot be empty")
