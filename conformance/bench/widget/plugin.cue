package plugin

import "tenon.dev/schemas/tenon"

name:        "widget"
version:     "1.0.0"
description: "The benchmark's workload: a ConfigMap, a ServiceAccount and a Deployment for each Widget."

// Like the hand-written operator, it reports only status.message.
parents: [{kind: #Widget, status: "plugin"}]
crds: [#Widget]

grants: [
	{verbs: ["read", "write", "delete"], kinds: ["ConfigMap", "ServiceAccount"]},
	{verbs: ["read", "write", "delete"], group: "apps", kinds: ["Deployment"]},
]

#Widget: tenon.#Kind & {
	group:   "bench.example.com"
	version: "v1"
	kind:    "Widget"
	plural:  "widgets"
	spec: {
		message:  *"" | string
		replicas: *1 | int32 & >=0
	}
	status: message?: string
}
