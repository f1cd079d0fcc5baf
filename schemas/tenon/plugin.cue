// Package tenon is what a plugin's CUE is written against.
package tenon

import (
	"list"
	"strings"
)

// The top-level fields of plugin.cue. The build checks them against this, so a
// plugin need not mention it.
#Plugin: {
	name!:        #DNSLabel
	version!:     =~"^[0-9A-Za-z][-+.0-9A-Za-z]{0,63}$" @tenon(want="a version such as 1.2.0")
	description?: string

	// The plugin's key in the host's configuration. Its name works too.
	configKey?: =~"^[A-Za-z][-A-Za-z0-9]{0,62}$" @tenon(want="a word such as myPlugin")
	// The schema of the value under that key.
	config?: _

	parents!: [...#Parent] & list.MinItems(1)
	// A #Kind alone stands for {kind: it}.
	crds?: [...{kind!: _, home?: #FieldPath}]
	grants?: [...#Grant]
	// The kinds that parents are placed on. A #Kind works too.
	places?: [...{group!: string, kind!: #KindName}]

	// Bounds on one call.
	limits: {
		fuel:      *2_000_000_000 | int & >=1 & <=100_000_000_000
		memoryMiB: *128 | int & >=1 & <=1024
		seconds:   *10 | int & >=1 & <=120
	}
}

// A kind that the plugin reconciles. A #Kind alone stands for {kind: it}.
#Parent: {
	// A #Kind, or the name of a kind that has no schema here.
	kind!: _
	// Goes with a name.
	apiVersion?: string
	// The #Home in the configuration that says where the parents live.
	home?: #FieldPath
	// The default is tenon.dev/NAME. With "" there is none, and no inventory.
	finalizer?: "" | #LabelKey
	// The plugin has a step of its own at deletion.
	finalize?: bool
	// Who maintains the status.
	status: *"host" | "plugin" | "none"
	// Status fields to write before the plugin has run.
	initialStatus?: {...}
	// With status "plugin", the condition that reports the host's findings.
	condition?: string
}

// Allows verbs on kinds. The group and the kinds may hold "*".
#Grant: {
	verbs!: [..."read" | "write" | "delete" | "token" | "reveal"] & list.MinItems(1)
	group: *"" | =~"^[-a-z0-9.*]*$" @tenon(want="an API group without a version")
	kinds!: [...#KindPattern] & list.MinItems(1)
	targets: *["parent"] | [..."parent" | "host" | "connection" | "secret" | "kcp"] & list.MinItems(1)
}

// One version of an API kind.
#Kind: {
	group!:   #DNSName & =~"\\." @tenon(want="a domain such as example.com")
	version!: #APIName
	kind!:    #KindName
	plural!:  #APIName
	scope:    *"Namespaced" | "Cluster"

	description?: string
	shortNames?: [...#APIName]
	categories?: [...#APIName]
	// Labels and annotations of the CRD itself.
	labels?:      #Labels
	annotations?: #Annotations
	columns?: [...{
		name!:        string & !=""
		jsonPath!:    #JSONPath
		type:         *"string" | "integer" | "number" | "boolean" | "date"
		priority?:    int32 & >=0
		description?: string
	}]
	// Fields that work with --field-selector.
	selectable?: [...#JSONPath] & list.MaxItems(8)

	spec?:   _
	status?: _
}

#APIName:     =~"^[a-z]([-a-z0-9]*[a-z0-9])?$" & strings.MaxRunes(63) @tenon(want="a lower-case name")
#KindName:    =~"^[A-Z][A-Za-z0-9]{0,58}$"                            @tenon(want="a kind such as ConfigMap")
#KindPattern: =~"^[A-Z*][A-Za-z0-9*]*$"                               @tenon(want="a kind such as ConfigMap, or a pattern")
#FieldPath:   =~"^[^.]+(\\.[^.]+)*$"                                  @tenon(want="a dotted path")
#JSONPath:    =~"^\\."                                                @tenon(want="a path such as .spec.size")
