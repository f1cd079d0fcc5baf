// Package k0rdent describes the APIs by which k0rdent hands out cloud credentials.
package k0rdent

import "tenon.dev/schemas/tenon"

#Kind: tenon.#Kind & {
	group:   "k0rdent.mirantis.com"
	version: "v1beta1"
}

#GVK: {
	// Empty for the core API.
	group!:   string
	version!: string
	kind!:    string
}

#FieldPath: =~"^[^.].*$" @tenon(want="a path without a leading dot, such as spec.clientSecret.name")

#ProviderInterface: #Kind & {
	kind:        "ProviderInterface"
	plural:      "providerinterfaces"
	scope:       "Cluster"
	description: "Names the kinds that an infrastructure provider uses for clusters and identities."
	shortNames: ["pi"]
	columns: [{name: "Description", jsonPath: ".spec.description"}]
	spec: {
		// What the provider is for.
		description?: string
		// The kinds of its infrastructure clusters, in the order to search them.
		clusterGVKs?: [...#GVK]
		// The kinds of identity that it accepts.
		clusterIdentities?: [...{
			// Empty for the core API.
			group!:   string
			version!: string
			kind!:    string
			// The objects that such an identity needs.
			references?: [...{
				// Empty for the core API.
				group!:   string
				version!: string
				kind!:    string
				// Where the identity holds the object's name.
				nameFieldPath!: #FieldPath
				// Where it holds the object's namespace. The default is the system namespace.
				namespaceFieldPath?: #FieldPath
			}]
		}]
		// Deprecated: use clusterIdentities. Identities of these kinds are accepted but never copied.
		clusterIdentityKinds?: [...string]
	}
}

#Credential: #Kind & {
	kind:        "Credential"
	plural:      "credentials"
	description: "Makes a provider's identity available to the ClusterDeployments of a namespace."
	shortNames: ["cred"]
	columns: [
		{name: "Ready", jsonPath: ".status.ready"},
		{name: "Region", jsonPath: ".spec.region"},
		{name: "Description", jsonPath: ".spec.description"},
	]
	spec: {
		// The identity.
		identityRef!: {
			apiVersion?: string
			kind?:       string
			name?:       string
			// Left out for a cluster-scoped kind.
			namespace?:       string
			fieldPath?:       string
			resourceVersion?: string
			uid?:             string
		} @tenon(atomic)
		// The Region whose cluster needs the identity. The default is the management cluster.
		region?: string @tenon(cel="self == oldSelf", message="region is immutable")
		// What the identity is for.
		description?: string
	}
	status: {
		// Whether the identity is in place.
		ready: *false | bool
		conditions?: [...tenon.#Condition] @tenon(listMap=type)
	}
}

// Selects by label. It is looser than tenon.#Selector, so that a mistake in
// one rule stops only that rule.
#Selector: {
	matchLabels?: [string]: string
	matchExpressions?: [...{key!: string, operator!: string, values?: [...string]}]
} @tenon(atomic)

#AccessRule: {
	// The namespaces that get the objects. The default is all.
	targetNamespaces?: {
		// Names. A namespace that is missing is created.
		list?: [...string]
		selector?: #Selector
		// A selector in kubectl's syntax.
		stringSelector?: string
	} @tenon(cel="has(self.list) ? !has(self.selector) && !has(self.stringSelector) : !has(self.selector) || !has(self.stringSelector)", message="give at most one of list, selector and stringSelector")
	// The objects to hand out, from the system namespace.
	resources?: [...#ResourceRule]
	// Deprecated: use resources. Names of Credentials, which count only if resources is empty.
	credentials?: [...string]

	clusterAuditPolicies?:   #NotDistributed
	clusterAuthentications?: #NotDistributed
	clusterTemplateChains?:  #NotDistributed
	dataSources?:            #NotDistributed
	serviceTemplateChains?:  #NotDistributed
}

// Names of objects that k0rdent distributes and Tenon does not.
#NotDistributed: [...string]

// Objects of one kind. Without names or a selector, all of them.
#ResourceRule: {
	// For Credential, the default is k0rdent's.
	apiGroup?: string
	kind!:     string
	names?: [...string]
	selector?: #Selector
	// A selector in kubectl's syntax.
	stringSelector?: string
} @tenon(cel="has(self.names) ? !has(self.selector) && !has(self.stringSelector) : !has(self.selector) || !has(self.stringSelector)", message="give at most one of names, selector and stringSelector")

#AccessManagement: #Kind & {
	kind:        "AccessManagement"
	plural:      "accessmanagements"
	scope:       "Cluster"
	description: "Grants Credentials to namespaces. Only the one named kcm counts."
	shortNames: ["am"]
	columns: [
		{name: "Error", jsonPath: ".status.error"},
		{name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date"},
	]
	spec: accessRules?: [...#AccessRule]
	status: {
		// The generation that this status describes.
		observedGeneration?: int
		// What is not as the rules say.
		error?: string
		// The rules as last applied without an error.
		current?: [...#AccessRule]
		// The outcome for each kind that the rules name.
		resources?: [...{apiGroup?: string, kind?: string, error?: string}]
		// Has Paused while the annotation tenon.dev/paused is set.
		conditions?: [...tenon.#Condition] @tenon(listMap=type)
	}
}
