package providerinterface

import (
	"tenon.dev/schemas/k0rdent"
	"tenon.dev/schemas/tenon"
)

name:        "providerinterface"
version:     "0.1.0"
description: "Copies k0rdent's cluster identities to the namespaces and Regions that are granted them."

parents: [
	{
		kind:      k0rdent.#Credential
		finalizer: "k0rdent.mirantis.com/credential"
		status:    "plugin"
		condition: "CredentialReady"
		initialStatus: ready: false
	},
	{kind: k0rdent.#AccessManagement, status: "plugin"},
	// A parent only so that it is validated where no API server does that.
	{kind: k0rdent.#ProviderInterface, status: "none", finalizer: ""},
	// Another controller owns a ClusterDeployment, and holds it at deletion.
	{
		apiVersion: "k0rdent.mirantis.com/v1beta1"
		kind:       "ClusterDeployment"
		finalizer:  ""
		finalize:   true
		status:     "plugin"
		condition:  "CredentialSupported"
	},
]
crds: [k0rdent.#ProviderInterface, k0rdent.#Credential, k0rdent.#AccessManagement]
grants: [
	// A provider that is installed later may bring any custom kind. This covers
	// k0rdent's and Cluster API's too.
	{verbs: ["read", "write", "delete"], group: "*.*", kinds: ["*"], targets: ["parent", "secret"]},
	{verbs: ["read", "write", "delete"], kinds: ["Secret", "ConfigMap"], targets: ["parent", "secret"]},
	{verbs: ["read", "write"], kinds: ["Namespace"], targets: ["parent", "secret"]},
]
// An AccessManagement may have 10,000 Credentials.
limits: {fuel: 20_000_000_000, memoryMiB: 256, seconds: 60}

config: {
	// Holds the identities and the Credentials to hand out.
	systemNamespace: *"kcm-system" | tenon.#DNSLabel
	// Further namespaces that an identity's references may be copied from.
	sourceNamespaces: [...tenon.#DNSLabel]
}
