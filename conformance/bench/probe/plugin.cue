package plugin

import "tenon.dev/schemas/tenon"

name:        "probe"
version:     "1.0.0-0000"
description: "Reads a Secret, or burns all its fuel, for the benchmark."

parents: [#Probe]
crds: [#Probe]
grants: [{verbs: ["read"], kinds: ["Secret"]}]

#Probe: tenon.#Kind & {
	group:   "bench.example.com"
	version: "v1"
	kind:    "Probe"
	plural:  "probes"
	spec: burn: *false | bool
	status: tenon.#Status
}
