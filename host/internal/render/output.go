package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/secret"
)

// Objects returns the world, sorted, in the form that Add takes. Secret values are redacted.
func (r *Renderer) Objects() []map[string]any {
	objects := []map[string]any{}
	for _, found := range r.World.Objects() {
		objects = append(objects, Export(found))
	}
	return objects
}

// Export returns an object in the form that Add takes. Secret values are redacted.
func Export(found memory.Located) map[string]any {
	found.Object = found.Redacted([]byte(secret.Redacted))
	return annotated(found, func(string) bool { return false }).Map()
}

// annotated returns a copy of an object that names its target.
func annotated(found memory.Located, hidden func(annotation string) bool) *object.Object {
	o := found.Without(hidden)
	if o.IsSecret() {
		o.Generation = 0 // a server keeps none, and ours would tell of values
	}
	if on := found.Target.String(); on != "host" {
		if o.Annotations == nil {
			o.Annotations = map[string]string{}
		}
		o.Annotations[TargetKey] = on
	}
	return o
}

// WriteYAML writes objects as a stream.
func WriteYAML(w io.Writer, objects []map[string]any) error {
	var stream bytes.Buffer
	for i, o := range objects {
		if i > 0 {
			stream.WriteString("---\n")
		}
		encoder := yaml.NewEncoder(&stream)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := errors.Join(encoder.Encode(o), encoder.Close()); err != nil {
			return err
		}
	}
	_, err := stream.WriteTo(w)
	return err
}

// WriteJSON writes objects as a List.
func WriteJSON(w io.Writer, objects []map[string]any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})
}
