package sdk

import (
	"encoding/json"

	"github.com/tenon/tenon/sdk/abi"
)

// Secret is a Secret as a plugin knows it: it reads which keys are filled, and
// writes descriptions of values that the host resolves.
type Secret struct {
	Meta      `json:"metadata,omitzero"`
	Type      string `json:"type,omitzero"`
	Immutable bool   `json:"immutable,omitzero"`
	// Keys, when read, maps each key to whether its value is not empty.
	Keys map[string]bool `json:"keys,omitzero"`
	// Revealed, when read with the "reveal" grant, holds the values.
	Revealed map[string][]byte `json:"data,omitzero"`
	// Data is what to write.
	Data map[string]Value `json:"-"`
}

// Secrets is the kind Secret.
var Secrets = NewKind[Secret]("v1", "Secret")

// Value describes a Secret's value, or a leaf of a [Document].
type Value = abi.Value

// Key is the value under a key of this Secret or, with a path, a part of the
// YAML there. In a list, a step is an index or an item's name. As the first
// step, "$cluster" and "$user" are those of a kubeconfig's current context.
func (r Ref[T]) Key(key string, path ...string) Value {
	return Value{From: &abi.SecretKey{Secret: r.Ref, Key: key, Path: path}}
}

// OptionalKey is [Ref.Key] for a leaf of a [Document], left out when the path leads nowhere.
func (r Ref[T]) OptionalKey(key string, path ...string) Value {
	value := r.Key(key, path...)
	value.From.Optional = true
	return value
}

// Token describes a ServiceAccount token, which the host renews at 80% of its
// life. Equal Tokens in one Secret are one token.
type Token abi.Token

// Token describes a token of this ServiceAccount that lives that many seconds.
func (r Ref[T]) Token(seconds int64) Token { return Token{Account: r.Ref, Seconds: seconds} }

// Value is the token itself.
func (t Token) Value() Value { return t.part(abi.TokenItself) }

// Issued is the token's time of issue, in Unix seconds.
func (t Token) Issued() Value { return t.part(abi.TokenIssued) }

// Expires is the token's expiry, in Unix seconds.
func (t Token) Expires() Value { return t.part(abi.TokenExpires) }

func (t Token) part(part abi.TokenPart) Value {
	t.Part = part
	return Value{Token: (*abi.Token)(&t)}
}

// Random is an alphanumeric value of that length, made once by the host.
func Random(length int) Value { return Value{Random: length} }

// Base64 is a value encoded, as a kubeconfig's "-data" fields are.
func Base64(value Value) Value { return Value{Base64: &value} }

// Text is a literal value.
func Text(text string) Value { return Document(text) }

// Map is a mapping in a [Document].
type Map = map[string]any

// Document is a YAML document. Within Maps and []any, a leaf is a [Value] or
// anything that encodes as JSON.
func Document(document any) Value {
	switch document := document.(type) {
	case Value:
		return document
	case Map:
		fields := make(map[string]Value, len(document))
		for key, field := range document {
			fields[key] = Document(field)
		}
		return Value{Map: fields}
	case []any:
		items := make([]Value, len(document))
		for i, item := range document {
			items[i] = Document(item)
		}
		return Value{List: items}
	}
	literal, err := json.Marshal(document)
	if err != nil {
		panic(err)
	}
	return Value{Literal: literal}
}

// Kubeconfig describes a kubeconfig with one context.
type Kubeconfig struct {
	ContextName, ClusterName, UserName string
	// Cluster and User are as for [Document]. Without a User there is none.
	Cluster, User any
}

// Value is the kubeconfig as a document.
func (k Kubeconfig) Value() Value {
	context := Map{"cluster": k.ClusterName}
	document := Map{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": k.ContextName,
		"contexts":        []any{Map{"name": k.ContextName, "context": context}},
		"clusters":        []any{Map{"name": k.ClusterName, "cluster": k.Cluster}},
	}
	if k.User != nil {
		context["user"] = k.UserName
		document["users"] = []any{Map{"name": k.UserName, "user": k.User}}
	}
	return Document(document)
}
