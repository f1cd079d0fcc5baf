// Package plugin reads and builds plugin files: Wasm modules that carry their
// manifest and CUE.
package plugin

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// Manifest says what a plugin is and what it may do. It is generated from the
// plugin's CUE when the plugin is built.
type Manifest struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description,omitzero"`
	ABI         int    `json:"abi"`
	// ConfigKey is the plugin's key in the host's configuration. Its name works too.
	ConfigKey string   `json:"configKey,omitzero"`
	Parents   []Parent `json:"parents"`
	// CRDs are the CustomResourceDefinitions that the plugin defines.
	CRDs   []CRD   `json:"crds,omitzero"`
	Grants []Grant `json:"grants,omitzero"`
	// Places lists the kinds that the plugin places its parents on.
	Places []GroupKind `json:"places,omitzero"`
	Limits Limits      `json:"limits"`
}

// Parent is a kind that a plugin reconciles.
type Parent struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Home is the dotted path of a field in the plugin's configuration that
	// says where these parents live. Without it they live on the hosting cluster.
	Home string `json:"home,omitzero"`
	// Finalizer is put on each parent that has something to tear down.
	Finalizer string `json:"finalizer"`
	// Finalize says that the plugin has a step of its own at deletion.
	Finalize bool       `json:"finalize,omitzero"`
	Status   StatusMode `json:"status"`
	// InitialStatus holds the status fields to write before the plugin has run.
	InitialStatus json.RawMessage `json:"initialStatus,omitzero"`
	// Condition, in mode "plugin", is the condition that reports the host's findings.
	Condition string `json:"condition,omitzero"`
}

// StatusMode says who maintains a parent's status.
type StatusMode string

// The status modes.
const (
	// StatusHost adds observedGeneration, Ready, Reconciling and Stalled.
	StatusHost StatusMode = "host"
	// StatusPlugin writes only what the plugin gives, for parents shared with another controller.
	StatusPlugin StatusMode = "plugin"
	// StatusNone writes no status.
	StatusNone StatusMode = "none"
)

// CRD is a definition with the place to install it.
type CRD struct {
	// Home is as for Parent.
	Home   string          `json:"home,omitzero"`
	Object json.RawMessage `json:"object"`
}

// GroupKind names a kind in any version.
type GroupKind struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
}

// Verb is something that a grant allows.
type Verb string

// The verbs.
const (
	Read   Verb = "read"
	Write  Verb = "write"
	Delete Verb = "delete"
	// Token allows tokens of a ServiceAccount in a Secret.
	Token Verb = "token"
	// Reveal lets the plugin see a Secret's values.
	Reveal Verb = "reveal"
)

// Grant allows verbs on kinds. Group and Kinds may hold "*" patterns.
type Grant struct {
	Verbs []Verb   `json:"verbs"`
	Group string   `json:"group"`
	Kinds []string `json:"kinds"`
	// Targets are "parent", "host", "connection", "secret" and "kcp".
	Targets []string `json:"targets"`
}

// Limits bound one call of a plugin.
type Limits struct {
	Fuel      int64 `json:"fuel"`
	MemoryMiB int   `json:"memoryMiB"`
	Seconds   int   `json:"seconds"`
}

// Allows reports whether a grant covers the verb on a kind, on any of the
// classes of target given.
func (m *Manifest) Allows(verb Verb, group, kind string, classes ...string) bool {
	return slices.ContainsFunc(m.Grants, func(g Grant) bool {
		return slices.Contains(g.Verbs, verb) && matches(g.Group, group) &&
			slices.ContainsFunc(g.Kinds, func(pattern string) bool { return matches(pattern, kind) }) &&
			slices.ContainsFunc(classes, func(class string) bool { return slices.Contains(g.Targets, class) })
	})
}

func matches(pattern, s string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == s
	}
	ok, _ := path.Match(pattern, s)
	return ok
}
