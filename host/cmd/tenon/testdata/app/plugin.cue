package app

import "tenon.dev/schemas/tenon"

name:        "app"
version:     "1.0.0"
description: "Does what the command line's tests need."

parents: [#App, {kind: #Site, home: "sites"}]
crds: [#App, #Site, #Tier]
grants: [
	{verbs: ["read", "write", "delete"], kinds: ["ConfigMap", "Secret"], targets: ["parent", "kcp"]},
	{verbs: ["read", "write", "delete"], group: "apps", kinds: ["Deployment"]},
	{verbs: ["token"], kinds: ["ServiceAccount"]},
]

config: {
	greeting: *"hello" | string
	sites:    tenon.#Home
}

#Example: tenon.#Kind & {group: "example.com", version: "v1"}

#App: #Example & {
	kind:   "App"
	plural: "apps"
	spec: {
		replicas?:  int & >=1
		secret?:    string
		workspace?: string
		misbehave?: "panic" | "fail" | "never-settle" | "stray-status"
	}
	status: tenon.#Status
}

#Site: #Example & {kind: "Site", plural: "sites", spec: {}, status: tenon.#Status}

#Tier: #Example & {kind: "Tier", plural: "tiers", scope: "Cluster", spec: limits: [...{name!: string}]}
