package spy

import "tenon.dev/schemas/tenon"

name:    "spy"
version: "0.1.0"

#Spy: tenon.#Kind & {
	group:   "test.tenon.dev"
	version: "v1"
	kind:    "Spy"
	plural:  "spies"
	spec: secret!: string
	status: {
		tenon.#Status
		seen?: string
	}
}

parents: [#Spy]
crds: [#Spy]
grants: [{verbs: ["read"], kinds: ["Secret"]}]
