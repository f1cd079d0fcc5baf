// Package kube is the small, untyped Kubernetes client that the conformance
// tests, the demo and the stand-ins share.
package kube

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Kind is a type of object. ClusterScoped matters only to InstallCRDs.
type Kind struct {
	APIVersion, Kind string
	ClusterScoped    bool
}

// GVK is the kind in apimachinery's form.
func (k Kind) GVK() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Kind)
}

// Named refers to one object. The namespace is empty for a cluster-scoped kind.
func (k Kind) Named(namespace, name string) Ref {
	return Ref{k.APIVersion, k.Kind, namespace, name}
}

// Referent is a Ref or an Object.
type Referent interface{ Ref() Ref }

// Ref names an object.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// Ref returns r.
func (r Ref) Ref() Ref { return r }

func (r Ref) String() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

// New returns an object with this name and the given top-level fields.
func (r Ref) New(fields map[string]any) Object {
	o := Object{&unstructured.Unstructured{Object: fields}}
	o.SetAPIVersion(r.APIVersion)
	o.SetKind(r.Kind)
	o.SetNamespace(r.Namespace)
	o.SetName(r.Name)
	return o
}

// Object is any Kubernetes object.
type Object struct{ *unstructured.Unstructured }

// Ref names the object.
func (o Object) Ref() Ref {
	return Ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}
}

// String is the object as JSON.
func (o Object) String() string {
	if o.Unstructured == nil {
		return "null"
	}
	data, _ := json.Marshal(o.Object) // it came from JSON
	return string(data)
}

// Field reads a gjson path, such as "status.phase" or "spec.ports.0.name".
func (o Object) Field(path string) gjson.Result { return gjson.Get(o.String(), path) }

// Text is Field as a string, empty if the field is absent.
func (o Object) Text(path string) string { return o.Field(path).String() }

// SecretValue is the decoded value of a Secret's key.
func (o Object) SecretValue(key string) string {
	value, _ := base64.StdEncoding.DecodeString(o.Text("data." + gjson.Escape(key))) // the server checked it
	return string(value)
}

// Deleting reports whether the object has a deletion timestamp.
func (o Object) Deleting() bool { return o.GetDeletionTimestamp() != nil }

// Condition returns the status condition of that type, or the zero value.
func (o Object) Condition(conditionType string) metav1.Condition {
	var c metav1.Condition
	_ = json.Unmarshal([]byte(o.Field(fmt.Sprintf("status.conditions.#(type==%q)", conditionType)).Raw), &c)
	return c
}

// Parse reads a stream of YAML documents.
func Parse(text string) ([]Object, error) {
	var objects []Object
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		o := Object{&unstructured.Unstructured{}}
		if err := o.UnmarshalJSON(raw); err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
}
