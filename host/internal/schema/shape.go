package schema

import (
	"encoding/json"
	"regexp"

	"cuelang.org/go/cue"
)

// shape is a CUE schema read into Go. CRDs are generated from it, and documents
// are checked against it: that is far cheaper than evaluating CUE, needs no
// lock, and knows what to say. CUE runs only where a shape says that it must.
type shape struct {
	kind  cue.Kind
	doc   string
	where string // file and line

	// fallback stands in for an absent value.
	fallback json.RawMessage
	// anyOf, if set, replaces the constraints below.
	anyOf []*shape
	enum  []any

	patterns []pattern
	excluded []any
	bounds   []bound
	// minSize and maxSize count characters, items or fields. maxSize is -1 for no limit.
	minSize, maxSize int
	format           string
	// want describes valid strings, in place of a regular expression.
	want string

	items    *shape
	listType string
	listKeys []string

	fields map[string]field
	// keys and values describe the entries that are not fields.
	keys, values *shape
	// open keeps other entries as they are.
	open   bool
	atomic bool

	cel []celRule

	// rules says that the struct has a #rules field.
	rules bool
	// partial says that CUE has constraints beyond those above.
	partial bool
	// computed, if set, says why only CUE can default and check the value.
	computed string
	// crd is what the host fills in, for a struct with a #crdOf field.
	crd json.RawMessage
}

type field struct {
	*shape
	optional bool // name?
	required bool // name!
}

type pattern struct {
	*regexp.Regexp
	negated bool
}

type bound struct {
	op    cue.Op
	limit json.Number
}

type celRule struct {
	Rule    string `json:"rule"`
	Message string `json:"message,omitempty"`
}

func anything() *shape { return &shape{kind: cue.TopKind, maxSize: -1, open: true} }

// needed reports whether a document without the field is invalid.
func (f field) needed() bool {
	if f.required || f.optional || f.fallback != nil || f.crd != nil {
		return f.required
	}
	if f.kind != cue.StructKind || f.minSize > 0 {
		return true
	}
	for _, inner := range f.fields {
		if inner.needed() {
			return true
		}
	}
	return false
}
