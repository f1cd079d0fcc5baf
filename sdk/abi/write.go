package abi

import "encoding/json"

// Create says when a write may create its object.
type Create string

// The values of Create.
const (
	// CreateAlways creates the object and keeps it as declared.
	CreateAlways Create = ""
	// CreateOnce creates the object and then leaves its fields alone. With
	// Retain, an object that exists is accepted whoever made it.
	CreateOnce Create = "once"
	// CreateNever sets fields on an object that someone else owns.
	CreateNever Create = "never"
)

// Write declares an object that should exist.
type Write struct {
	Ref Ref `json:"ref"`
	// Object holds its fields. Ref supplies its kind and name; status and the
	// metadata that the server sets are ignored.
	Object json.RawMessage `json:"object"`
	// Wave orders writes: waves go up in order and come down in reverse.
	Wave int `json:"wave,omitzero"`
	// Data fills a Secret's keys with values that the host resolves.
	Data map[string]Value `json:"data,omitzero"`
	Options
}

// Options say how an object is written and how it is let go of.
type Options struct {
	Create Create `json:"create,omitzero"`
	// Recreate deletes and creates the object when an immutable field changes.
	Recreate bool `json:"recreate,omitzero"`
	// Retain leaves the object in place when it is no longer wanted.
	Retain bool `json:"retain,omitzero"`
	// Adopt takes over an object that nobody's mark is on.
	Adopt bool `json:"adopt,omitzero"`
	// Background lets a teardown go on without waiting for the object to go.
	Background bool `json:"background,omitzero"`
	// Holder shares the object with other parents.
	Holder Holder `json:"holder,omitzero"`
}

// Holder is the finalizer, or the label, Prefix+Name. It marks a parent as one
// of several that share an object; the last of them deletes it.
type Holder struct {
	Prefix string `json:"prefix"`
	Name   string `json:"name"`
	// Label uses a label, with the value "true", in place of a finalizer.
	Label bool `json:"label,omitzero"`
}

// Value is part of a Secret that the plugin describes and never sees. Exactly
// one field is set.
type Value struct {
	// Literal is any JSON value. As a whole key it must be a string.
	Literal json.RawMessage `json:"literal,omitzero"`
	// Raw is bytes, in base64 on the wire.
	Raw   []byte     `json:"raw,omitzero"`
	From  *SecretKey `json:"from,omitzero"`
	Token *Token     `json:"token,omitzero"`
	// Random is the length of an alphanumeric value, made once.
	Random int `json:"random,omitzero"`
	// Base64 encodes another value.
	Base64 *Value `json:"base64,omitzero"`
	// Map and List make a document. As a whole key it is written as YAML.
	Map  map[string]Value `json:"map,omitzero"`
	List []Value          `json:"list,omitzero"`
}

// SecretKey is the value of a key in another Secret.
type SecretKey struct {
	Secret Ref    `json:"secret"`
	Key    string `json:"key"`
	// Path leads into the YAML under Key. In a list, a step is an index, or
	// else the name of an item. "$cluster" and "$user", as the first step,
	// are those of a kubeconfig's current context.
	Path []string `json:"path,omitzero"`
	// Optional leaves the value out, where it would otherwise be an error,
	// when Path leads nowhere.
	Optional bool `json:"optional,omitzero"`
}

// TokenPart selects what a Token yields.
type TokenPart string

// The parts of a token. Times are Unix seconds.
const (
	TokenItself  TokenPart = ""
	TokenIssued  TokenPart = "issued"
	TokenExpires TokenPart = "expires"
)

// Token is a ServiceAccount token, which the host renews at 80% of its life.
// Equal Tokens in one Secret share one token.
type Token struct {
	Account   Ref      `json:"account"`
	Seconds   int64    `json:"seconds"`
	Audiences []string `json:"audiences,omitzero"`
	// NotAfter, in Unix seconds, shortens the token's life and ends renewal.
	NotAfter int64     `json:"notAfter,omitzero"`
	Part     TokenPart `json:"part,omitzero"`
}
