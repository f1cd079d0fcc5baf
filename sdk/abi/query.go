package abi

import (
	"encoding/json"
	"slices"
)

// Query is a question from a plugin to the host. Exactly one field is set.
type Query struct {
	Get  *Ref  `json:"get,omitzero"`
	List *List `json:"list,omitzero"`
	// Ready is Get with the default readiness test.
	Ready *Ref `json:"ready,omitzero"`
	// Check asks whether a declared object is written and ready.
	Check *Write `json:"check,omitzero"`
	// Rank asks tenon.schedule about places for the parent.
	Rank  *Rank  `json:"rank,omitzero"`
	Merge *Merge `json:"merge,omitzero"`
	// Inventory asks what this parent has on record.
	Inventory bool `json:"inventory,omitzero"`
}

// List asks for the objects of a kind that pass every filter that is set.
type List struct {
	// Ref has no name. Without a namespace, the list spans all of them.
	Ref
	// Labels is a selector in kubectl's syntax.
	Labels string `json:"labels,omitzero"`
	// Selectors are Kubernetes LabelSelectors.
	Selectors []Selector `json:"selectors,omitzero"`
	// Fields maps a dotted path to the value that it has or, for a list, holds.
	Fields    map[string]string `json:"fields,omitzero"`
	UIDs      []string          `json:"uids,omitzero"`
	Finalizer string            `json:"finalizer,omitzero"`
	// Vacancy passes objects that have room for another holder.
	Vacancy Vacancy `json:"vacancy,omitzero"`
}

// Selector is a Kubernetes LabelSelector.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitzero"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitzero"`
}

// Matches reports whether the labels pass the selector.
func (s Selector) Matches(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	for _, r := range s.MatchExpressions {
		value, exists := labels[r.Key]
		in := exists && slices.Contains(r.Values, value)
		passes := r.Operator == "In" && in || r.Operator == "NotIn" && !in ||
			r.Operator == "Exists" && exists || r.Operator == "DoesNotExist" && !exists
		if !passes {
			return false
		}
	}
	return true
}

// Requirement is one expression of a Selector.
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitzero"`
}

// Vacancy passes objects with fewer than Limit finalizers that start with Prefix.
type Vacancy struct {
	Prefix string `json:"prefix"`
	Limit  int    `json:"limit"`
}

// Rank lists the places that a parent could take. The pass first waits for its
// turn, so the list includes what earlier placements wrote.
type Rank struct {
	// Existing finds the candidates that exist, if any may be used.
	Existing *List `json:"existing,omitzero"`
	// New is the object that the plugin would otherwise create.
	New *Write `json:"new,omitzero"`
	// Prefix starts the finalizers or labels that count as holders.
	Prefix string `json:"prefix"`
}

// Merge lays documents over one another and checks the result.
type Merge struct {
	// Definition names a definition in the plugin's CUE, such as "#Values".
	Definition string  `json:"definition"`
	Layers     []Layer `json:"layers"`
}

// Layer is one document of a Merge. Later layers win; maps merge, lists replace.
type Layer struct {
	// Name says where the document came from, for errors.
	Name string `json:"name"`
	// Text is YAML or JSON.
	Text string `json:"text"`
	// Path selects part of the document. A layer that lacks it adds nothing.
	Path []string `json:"path,omitzero"`
}

// Answer is the host's reply to a Query.
type Answer struct {
	// Error is set when the question could not be answered, as when a target
	// is unreachable. Whatever the plugin then returns prunes nothing.
	Error string `json:"error,omitzero"`
	// Invalid is set when the question itself is at fault: a malformed
	// selector, or a Merge that does not pass. The plugin decides what follows.
	Invalid string `json:"invalid,omitzero"`
	// Denied is set when tenon.access refuses the read.
	Denied string `json:"denied,omitzero"`

	// Object answers Get, Ready and Check. It is absent when the object is.
	Object json.RawMessage `json:"object,omitzero"`
	// Ours says that Object carries this parent's mark.
	Ours    bool              `json:"ours,omitzero"`
	Objects []json.RawMessage `json:"objects,omitzero"`
	// Pending, for Check, says why the object is not yet as declared.
	Pending string `json:"pending,omitzero"`
	// Blocked says that Pending is a conflict or a denial, which writing will not cure.
	Blocked bool `json:"blocked,omitzero"`
	// Unready, for Check and Ready, says why the default test finds it not ready.
	Unready    string          `json:"unready,omitzero"`
	Candidates []Candidate     `json:"candidates,omitzero"`
	Merged     json.RawMessage `json:"merged,omitzero"`
	Inventory  []Ref           `json:"inventory,omitzero"`
}

// Candidate is a place with policy's verdict on it.
type Candidate struct {
	Object  json.RawMessage `json:"object"`
	New     bool            `json:"new,omitzero"`
	Holders int             `json:"holders,omitzero"`
	Score   float64         `json:"score,omitzero"`
	Denied  []string        `json:"denied,omitzero"`
}
