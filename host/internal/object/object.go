// Package object is the host's form of a Kubernetes object: parsed metadata,
// and the rest left as JSON, which is small to cache and free to hand on.
package object

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenon/tenon/sdk/abi"
)

// ManagerPrefix starts the name of each of Tenon's field managers.
const ManagerPrefix = "tenon/"

// Orphan is the finalizer by which "kubectl delete --cascade=orphan" shows, until the garbage collector takes it off.
const Orphan = "orphan"

// lastApplied repeats a whole object, a Secret's values included.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Object is one version of an object. It is shared, so never modified.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Meta       `json:"metadata"`
	// Body is a JSON object of the other top-level fields.
	Body jsontext.Value `json:",embed"` //nolint:staticcheck // the codec knows this option
	// Orphaned says that an earlier version had the finalizer Orphan.
	Orphaned bool `json:"-"`
}

// Meta is the part of an object's metadata that Tenon uses.
type Meta struct {
	Name              string            `json:"name,omitzero"`
	Namespace         string            `json:"namespace,omitzero"`
	UID               string            `json:"uid,omitzero"`
	ResourceVersion   string            `json:"resourceVersion,omitzero"`
	Generation        int64             `json:"generation,omitzero"`
	CreationTimestamp string            `json:"creationTimestamp,omitzero"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	OwnerReferences   []jsontext.Value  `json:"ownerReferences,omitempty"`
	ManagedFields     []Manager         `json:"managedFields,omitempty"`
}

// Manager is an entry of managedFields. Only Tenon's keep their Fields.
type Manager struct {
	Name        string         `json:"manager"`
	Operation   string         `json:"operation"`
	Subresource string         `json:"subresource,omitzero"`
	Time        string         `json:"time,omitzero"`
	Fields      jsontext.Value `json:"fieldsV1,omitzero"`
}

// Decode parses an object and drops what must not be kept.
func Decode(data []byte, options ...json.Options) (*Object, error) {
	o := new(Object)
	if err := json.Unmarshal(data, o, options...); err != nil {
		return nil, err
	}
	return o.Trim(), nil
}

// Trim drops what must not be kept from an object that is not yet shared.
func (o *Object) Trim() *Object {
	delete(o.Annotations, lastApplied)
	for i, m := range o.ManagedFields {
		if !strings.HasPrefix(m.Name, ManagerPrefix) {
			o.ManagedFields[i].Fields = nil
		}
	}
	return o
}

// Encode returns JSON with sorted map keys. It is for values that are known to
// encode, such as what was decoded from JSON.
func Encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(fmt.Sprintf("encode a %T: %v", value, err))
	}
	return data
}

// Map decodes a JSON object, keeping integers exact. Empty input is an empty map.
func Map(data []byte) (map[string]any, error) {
	var m map[string]any
	if len(data) > 0 {
		if err := kjson.Unmarshal(data, &m); err != nil {
			return nil, err
		}
	}
	if m == nil {
		m = map[string]any{}
	}
	return m, nil
}

// Map returns the whole object as a map that the caller may change.
func (o *Object) Map() map[string]any {
	m, _ := Map(Encode(o)) // Encode yields an object
	return m
}

// Ref names the object on a target.
func (o *Object) Ref(on abi.Target) abi.Ref {
	return abi.Ref{Target: on, APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// Deleting reports whether the object's deletion has begun.
func (o *Object) Deleting() bool { return o.DeletionTimestamp != "" }

// Orphans reports whether the object was deleted with the wish that its dependents stay.
func (o *Object) Orphans() bool {
	return o.Deleting() && (o.Orphaned || slices.Contains(o.Finalizers, Orphan))
}

// Controlled reports whether an owner reference names the object's controller.
func (o *Object) Controlled() bool {
	return slices.ContainsFunc(o.OwnerReferences, func(owner jsontext.Value) bool { return gjson.GetBytes(owner, "controller").Bool() })
}

// Same reports whether two objects, which may be nil, are one version of one object.
func Same(a, b *Object) bool {
	return a == b || a != nil && b != nil && a.UID == b.UID && a.ResourceVersion == b.ResourceVersion
}

// Version is the resourceVersion as a number. Versions of one kind are ordered.
func (o *Object) Version() uint64 {
	version, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
	return version
}

// Get looks up a path outside the metadata, such as "status.phase".
func (o *Object) Get(path string) gjson.Result { return gjson.GetBytes(o.Body, path) }

// With returns a copy in which a top-level field has that JSON value, or with nil is absent.
func (o *Object) With(field string, value []byte) *Object {
	var body bytes.Buffer
	separator := "{"
	add := func(key, value string) {
		body.WriteString(separator + key + ":" + value)
		separator = ","
	}
	gjson.ParseBytes(o.Body).ForEach(func(key, old gjson.Result) bool {
		if key.Str != field {
			add(key.Raw, old.Raw)
		}
		return true
	})
	if value != nil {
		add(strconv.Quote(field), string(value))
	}
	changed := *o
	changed.Body = nil
	if body.Len() > 0 {
		changed.Body = append(body.Bytes(), '}')
	}
	return &changed
}

// IsSecret reports whether the kind is Secret.
func IsSecret(apiVersion, kind string) bool { return apiVersion == "v1" && kind == "Secret" }

// IsSecret reports whether the object is a Secret.
func (o *Object) IsSecret() bool { return IsSecret(o.APIVersion, o.Kind) }

// Data returns a Secret's values.
func (o *Object) Data() map[string][]byte {
	data := map[string][]byte{}
	o.Get("data").ForEach(func(key, value gjson.Result) bool {
		data[key.Str], _ = base64.StdEncoding.DecodeString(value.Str) // validated when it was stored
		return true
	})
	return data
}

// Redacted returns the object with each of a Secret's values that is not empty replaced.
func (o *Object) Redacted(replacement []byte) *Object {
	if !o.IsSecret() || !o.Get("data").Exists() {
		return o
	}
	data := o.Data()
	for key, value := range data {
		if len(value) > 0 {
			data[key] = replacement
		}
	}
	return o.With("data", Encode(data))
}

// Without returns a copy without field managers, the resourceVersion, and the
// annotations that hidden selects.
func (o *Object) Without(hidden func(annotation string) bool) *Object {
	trimmed := *o
	trimmed.ManagedFields, trimmed.ResourceVersion = nil, ""
	trimmed.Annotations = maps.Clone(o.Annotations)
	maps.DeleteFunc(trimmed.Annotations, func(key, _ string) bool { return hidden(key) })
	return &trimmed
}
