package tenon

import (
	"strings"
	"time"
)

#DNSLabel: =~"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" & strings.MaxRunes(63) @tenon(want="a name of lower-case letters, digits and inner dashes")

#DNSName: =~"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$" & strings.MaxRunes(253) @tenon(want="a name of lower-case letters, digits and inner dashes and dots")

#LabelKey: =~"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$" & strings.MaxRunes(317) @tenon(want="a key such as tier or example.com/tier")

#LabelValue: =~"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$" & strings.MaxRunes(63) @tenon(want="a label value (letters, digits and inner -, _ and .)")

#Labels: [#LabelKey]:      #LabelValue
#Annotations: [#LabelKey]: string

// One aspect of an object's state.
#Condition: {
	type!:   #LabelKey
	status!: "True" | "False" | "Unknown"
	// The cause, as one word for programs.
	reason!: =~"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$" & strings.MaxRunes(1024)
	// The cause, for people.
	message!: strings.MaxRunes(32768)
	// When the status last changed.
	lastTransitionTime!: time.Time
	// The generation that this was found at.
	observedGeneration?: int & >=0
}

// What the host maintains. Embed it in a kind's status.
#Status: {
	// The generation that this status describes.
	observedGeneration?: int
	conditions?: [...#Condition] @tenon(listMap=type)
}

// Selects objects by label. Every part must match.
#Selector: {
	matchLabels?: #Labels
	matchExpressions?: [...{
		key!:      #LabelKey
		operator!: "In" | "NotIn" | "Exists" | "DoesNotExist"
		values?: [...#LabelValue]

		#rules: {
			let given = [if values != _|_ {len(values) > 0}, false][0]
			if operator == "In" || operator == "NotIn" {
				"values: required with operator \(operator)": given
			}
			if operator == "Exists" || operator == "DoesNotExist" {
				"values: not allowed with operator \(operator)": !given
			}
		}
	}]
}

// For rules: (#Match & {#selector: s, #labels: l}).ok says whether s selects l.
#Match: {
	#selector: _
	#labels:   _
	ok: len([
		if #selector.matchLabels != _|_ for k, v in #selector.matchLabels
		if len([for lk, lv in #labels if lk == k && lv == v {k}]) == 0 {k},

		if #selector.matchExpressions != _|_ for e in #selector.matchExpressions
		let present = [for lk, lv in #labels if lk == e.key {lv}]
		let listed = [if e.values != _|_ for v in e.values for lv in present if lv == v {v}]
		if !{
			In:           len(listed) > 0
			NotIn:        len(listed) == 0
			Exists:       len(present) > 0
			DoesNotExist: len(present) == 0
		}[e.operator] {e.key},
	]) == 0
}

// A cluster or a kcp workspace. Empty, it is the one that holds the parent.
#Target: {
	// The cluster that Tenon runs on.
	host?: bool
	// A name under "connections" in the host's configuration.
	connection?: string & !=""
	// A kubeconfig in a Secret on the hosting cluster.
	secret?: {
		namespace!: #DNSLabel
		name!:      #DNSName
		key?:       string
	}
	// Replaces the kubeconfig's server.
	server?: =~"^https?://[^/\\s]+" @tenon(want="a URL such as https://example.com:6443")
	// A kcp workspace.
	path?: =~"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$" @tenon(want="a workspace path such as root:orgs")
	// An object on the hosting cluster that the target stands or falls with.
	anchor?: {
		apiVersion!: string
		kind!:       string
		namespace?:  string
		name!:       string
		uid?:        string
	}

	#rules: "give at most one of host, connection and secret":
		len([if host != _|_ if host {1}, if connection != _|_ {1}, if secret != _|_ {1}]) <= 1
}

// Where parents live.
#Home: {
	#Target
	path?: _

	// An APIExport in the workspace at path. Every workspace that binds it holds parents.
	export?: #DNSName

	#rules: {if export != _|_ {"path: required with export": path != _|_}}
}
