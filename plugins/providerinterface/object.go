package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/tenon/tenon/sdk"
)

// object is of a kind that is known only at run time.
type object struct {
	sdk.Object
	// fields is the whole object, metadata included.
	fields map[string]any
}

func (o *object) UnmarshalJSON(raw []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&o.fields); err != nil {
		return err
	}
	return json.Unmarshal(raw, &o.Object)
}

func (o object) MarshalJSON() ([]byte, error) { return json.Marshal(o.fields) }

func objectNamed(apiVersion, kind, namespace, name string) sdk.Ref[object] {
	return sdk.Kind[object]{APIVersion: apiVersion, Kind: kind}.Named(namespace, name)
}

// checkKind refuses a kind outside the plugin's grants. The host would end the
// call there, and leave the parent's status as it was.
func checkKind(ref sdk.Ref[object]) error {
	if strings.Contains(ref.Group(), ".") || ref.Group() == "" && (ref.Kind == "Secret" || ref.Kind == "ConfigMap") {
		return nil
	}
	return fmt.Errorf("%s %s is not a Secret, a ConfigMap or a custom resource", ref.APIVersion, ref.Kind)
}

// read is Get for a kind that a user has named.
func read(c *sdk.Context, ref sdk.Ref[object]) (*object, error) {
	if err := checkKind(ref); err != nil {
		return nil, err
	}
	return ref.Get(c)
}

// text returns the string at a dotted path, or "" if nothing is there.
func (o *object) text(path string) (string, error) {
	var value any = o.fields
	for key := range strings.SplitSeq(path, ".") {
		fields, ok := value.(map[string]any)
		if !ok {
			return "", fmt.Errorf("%s leads through something that is not a map", path)
		}
		if value = fields[key]; value == nil {
			return "", nil
		}
	}
	text, ok := value.(string)
	if !ok {
		return "", fmt.Errorf("%s is not a string", path)
	}
	return text, nil
}

// with returns fields with a value at a dotted path, and leaves fields as it is.
func with(fields map[string]any, path string, value any) map[string]any {
	key, rest, deeper := strings.Cut(path, ".")
	if deeper {
		inner, _ := fields[key].(map[string]any)
		value = with(inner, rest, value)
	}
	changed := map[string]any{}
	maps.Copy(changed, fields)
	changed[key] = value
	return changed
}
