package widget

import "tenon.dev/schemas/tenon"

// A test replaces "sound" with the name of a fault in main.go.
name:    "sound"
version: "1.0.0"

parents: [{kind: #Widget, finalize: true}]
crds: [#Widget]
grants: [{verbs: ["read", "write", "delete"], kinds: ["ConfigMap"]}]

#Widget: tenon.#Kind & {
	group:   "sound.example.com"
	version: "v1"
	kind:    "Widget"
	plural:  "widgets"
	spec: settings!: string
	status: {
		tenon.#Status
		note?: string
	}
}
