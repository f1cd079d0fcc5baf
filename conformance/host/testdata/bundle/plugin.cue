package plugin

import "tenon.dev/schemas/tenon"

// Each test replaces "bundle0", to have a plugin and a kind of its own.
name:    "bundle0"
version: "1.0.0"

parents: [{kind: #Bundle, home: "home"}]
crds: [{kind: #Bundle, home: "home"}]
grants: [
	for g, k in {"": ["ConfigMap", "Secret"], apps: ["Deployment"], batch: ["Job"], "*.example.com": ["Gadget"]} {
		verbs: ["read", "write", "delete"], group: g, kinds: k, targets: ["parent", "secret", "connection"]
	},
]
limits: {fuel: 100_000_000, memoryMiB: 32}

config: {
	greeting:  *"hello" | string
	misbehave: *"" | string
	home?:     tenon.#Home
}

#Bundle: tenon.#Kind & {
	group:   "bundle0.example.com"
	version: "v1"
	kind:    "Bundle"
	plural:  "bundles"
	spec: {
		// Each of these ConfigMaps holds the greeting.
		names: [...string]
		objects: [...{
			object!: {...}
			target?: tenon.#Target
			// Await the object before going on.
			await?:    bool
			recreate?: bool
			// Fill a Secret's key "copy" from the key "value" of this Secret.
			from?: string
		}]
		// A ConfigMap whose key "value" goes into the status.
		read?:      string
		misbehave?: string
		number?:    int
	}
	status: {
		tenon.#Status
		read?:   string
		calls?:  int
		number?: int
	}
}
