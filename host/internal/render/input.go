package render

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// TargetKey is the annotation of an object that is not on the hosting cluster.
const TargetKey = "tenon.dev/target"

// clusterKey is how kcp tells the workspace of an object.
const clusterKey = "kcp.io/cluster"

// Input is an object that was added to the world.
type Input struct {
	Source string
	Ref    abi.Ref
	// Warning, if set, says how the object was corrected, or what looks wrong.
	Warning string
}

// Add puts objects into the world as a user wrote them. One that is there already is merge-patched.
func (r *Renderer) Add(docs []manifest.Document) ([]Input, error) {
	for _, doc := range docs {
		if gjson.GetBytes(doc.JSON, "kind").Str == "CustomResourceDefinition" {
			r.define(doc.JSON, false)
		}
	}
	added := make([]Input, len(docs))
	for i, doc := range docs {
		var err error
		if added[i], err = r.add(doc); err != nil {
			return nil, fmt.Errorf("%s: %w", doc.Source, err)
		}
	}
	return added, nil
}

// Locate returns what a document names, as it is written, and its fields.
func Locate(doc manifest.Document) (ref abi.Ref, fields map[string]any, err error) {
	if fields, err = object.Map(doc.JSON); err != nil {
		return ref, nil, err
	}
	// The manifest package has checked the types of these.
	metadata, _ := fields["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	text := func(in map[string]any, key string) string { s, _ := in[key].(string); return s }
	ref = abi.Ref{APIVersion: text(fields, "apiVersion"), Kind: text(fields, "kind"), Namespace: text(metadata, "namespace"), Name: text(metadata, "name")}
	if ref.Target, err = object.ParseTarget(text(annotations, TargetKey)); err != nil {
		return ref, nil, fmt.Errorf("annotation %s: %w", TargetKey, err)
	}
	delete(annotations, TargetKey)
	delete(metadata, "resourceVersion")
	return ref, fields, nil
}

// Place returns the fields that Locate gave, as the object that a completed Ref names.
func Place(fields map[string]any, ref abi.Ref) []byte {
	metadata, _ := fields["metadata"].(map[string]any)
	fields["apiVersion"], metadata["namespace"] = ref.APIVersion, ref.Namespace
	return object.Encode(fields)
}

func (r *Renderer) add(doc manifest.Document) (in Input, err error) {
	ref, fields, err := Locate(doc)
	if err != nil {
		return in, err
	}
	metadata, _ := fields["metadata"].(map[string]any)
	if complete := r.versionsOf(ref); len(complete) == 1 {
		in.Warning = fmt.Sprintf("%s: apiVersion %s lacks its version, which a cluster would refuse: using %s", doc.Source, ref.APIVersion, complete[0])
		ref.APIVersion = complete[0]
	} else if len(complete) > 1 {
		return in, fmt.Errorf("apiVersion %s lacks its version: use %s", ref.APIVersion, strings.Join(complete, " or "))
	}
	if meant := r.misspelt(ref); meant != "" {
		in.Warning = fmt.Sprintf("%s: no plugin knows %s in %s: did you mean %s?", doc.Source, ref.Kind, ref.APIVersion, meant)
	}
	switch namespaced, known := r.World.Scope(ref); {
	case !namespaced:
		ref.Namespace = ""
	case known:
		ref.Namespace = cmp.Or(ref.Namespace, "default")
	}
	if err := cmp.Or(object.Validate(ref, true), r.checkKeys(ref, doc.JSON), checkTimes(metadata), CheckSecret(ref, doc.JSON)); err != nil {
		return in, err
	}
	in.Source, in.Ref = doc.Source, ref
	return in, r.World.Put(ref.Target, Place(fields, ref))
}

// clusterName stands for the name that kcp gives the workspace at path: 16
// characters, unless the path is root or a name already.
func clusterName(path string) string {
	if !strings.Contains(path, ":") {
		return path
	}
	return inventory.Hash([]byte(path))
}

// stampCluster gives a parent in kcp the annotation that kcp puts on everything.
func (r *Renderer) stampCluster(ctx context.Context, ref abi.Ref) error {
	live, err := r.World.Get(ctx, ref)
	if err != nil || live == nil || ref.Target.Path == "" || live.Annotations[clusterKey] != "" {
		return err
	}
	stamp := object.Object{APIVersion: live.APIVersion, Kind: live.Kind, Meta: object.Meta{
		Namespace: live.Namespace, Name: live.Name, Annotations: map[string]string{clusterKey: clusterName(ref.Target.Path)},
	}}
	return r.World.Put(ref.Target, object.Encode(stamp.Map()))
}

func checkTimes(metadata map[string]any) error {
	for _, key := range []string{"creationTimestamp", "deletionTimestamp"} {
		if value := metadata[key]; value != nil {
			if _, err := ParseTime(fmt.Sprint(value)); err != nil {
				return fmt.Errorf("metadata.%s: %w", key, err)
			}
		}
	}
	return nil
}

// ParseTime parses a time in RFC 3339.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%q is not a time such as 2026-01-31T12:00:00Z", text)
	}
	return t, nil
}

// CheckSecret refuses what the API server would, without repeating a value.
func CheckSecret(ref abi.Ref, document []byte) error {
	if !object.IsSecret(ref.APIVersion, ref.Kind) {
		return nil
	}
	for key := range gjson.ParseBytes(document).Map() {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"}, key) {
			return fmt.Errorf("unknown key %q in %s", key, ref)
		}
	}
	for _, field := range []string{"data", "stringData"} {
		values := gjson.GetBytes(document, field)
		if values.Type != gjson.Null && !values.IsObject() {
			return fmt.Errorf("%s of %s must be a map", field, ref)
		}
		for key, value := range values.Map() {
			if value.Type != gjson.String && value.Type != gjson.Null {
				return fmt.Errorf("%s[%q] of %s must be a string: put it in quotes", field, key, ref)
			}
			if _, err := base64.StdEncoding.DecodeString(value.Str); err != nil && field == "data" {
				return fmt.Errorf("data[%q] of %s is not base64: encode it, or use stringData", key, ref)
			}
		}
	}
	return nil
}
