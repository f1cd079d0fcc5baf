// Package host describes Tenon's own kinds.
package host

import "tenon.dev/schemas/tenon"

#HostKind: tenon.#Kind & {
	group:   "tenon.dev"
	version: "v1alpha1"
	scope:   "Cluster"
	categories: ["tenon"]
}

_ready: {name: "Ready", jsonPath: #".status.conditions[?(@.type=="Ready")].status"#}
_message: {name: "Message", jsonPath: #".status.conditions[?(@.type=="Ready")].message"#}
_age: {name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date"}

#Reference: {
	namespace!: tenon.#DNSLabel
	name!:      tenon.#DNSName
}

#Artifact: {
	// An OCI reference, as REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY@DIGEST.
	image!: string & !=""
	// Pins the artifact, wherever the tag points.
	digest?: =~"^sha256:[0-9a-f]{64}$"
}

#PluginSpec: {
	#Artifact

	// A Secret of type kubernetes.io/dockerconfigjson.
	pullSecretRef?: #Reference
	// Reach the registry without TLS.
	plainHTTP?: bool
	// Replaces the plugin's key in the host's configuration.
	config?: {...}
	// The ServiceAccount that the plugin acts as on the hosting cluster.
	serviceAccountRef?: #Reference
	// Another revision, for the parents that the selector matches.
	canary?: {
		#Artifact
		selector!: {
			matchLabels?: tenon.#Labels
			matchExpressions?: [...{
				key!:      tenon.#LabelKey
				operator!: "In" | "NotIn" | "Exists" | "DoesNotExist"
				values?: [...tenon.#LabelValue]
			}]
		}
	}
	// Take over even if the trial fails or the schema would lose stored fields.
	force?: bool
}

#Plugin: #HostKind & {
	kind:        "Plugin"
	plural:      "plugins"
	description: "A plugin to pull from a registry and run. It has the plugin's name."
	columns: [{name: "Version", jsonPath: ".status.version"}, _ready, _message, _age, {name: "Digest", jsonPath: ".status.digest", priority: 1}]
	spec: #PluginSpec
	status: {
		tenon.#Status

		// The version of the revision that is serving.
		version?: string
		// The digest of its artifact.
		digest?: string
		// The digest of the canary's artifact.
		canaryDigest?: string
		// The last spec that was accepted, with its digests. It serves again after a restart.
		accepted?: {...} @tenon(atomic)
		// The value of tenon.dev/requested-at that was last acted on.
		lastHandledRequest?: string
	}
}

#Policy: #HostKind & {
	kind:        "Policy"
	plural:      "policies"
	description: "Rego and data that add to the host's policies."
	columns: [_ready, _message, _age]
	spec: {
		// One Rego module.
		rego?: string
		// Values for rules to read, each under data.KEY.
		data?: {...}
	}
	status: {
		tenon.#Status

		// The last spec that compiled. It is in force while a later one does not, after a restart too.
		accepted?: {...} @tenon(atomic)
	}
}
