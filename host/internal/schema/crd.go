package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue"
)

// generateCRD joins a kind's data with the shapes of its spec and status.
func generateCRD(kind object, parts map[string]*shape) (json.RawMessage, error) {
	name := fmt.Sprint(kind["kind"])
	properties := object{
		"apiVersion": object{"type": "string"},
		"kind":       object{"type": "string"},
		"metadata":   object{"type": "object"},
	}
	root := object{"type": "object", "properties": properties}
	put(root, "description", kind["description"])
	var g generator
	for part, n := range parts {
		properties[part] = g.schema(n, name+"."+part)
	}
	if spec := parts["spec"]; spec != nil && (field{shape: spec}).needed() {
		root["required"] = []string{"spec"}
	}

	version := object{"name": kind["version"], "served": true, "storage": true, "schema": object{"openAPIV3Schema": root}}
	if parts["status"] != nil {
		version["subresources"] = object{"status": object{}}
	}
	put(version, "additionalPrinterColumns", kind["columns"])
	if paths, _ := kind["selectable"].([]any); len(paths) > 0 {
		var fields []object
		for _, path := range paths {
			fields = append(fields, object{"jsonPath": path})
			part, rest, _ := strings.Cut(fmt.Sprint(path)[1:], ".")
			if parts[part] == nil || parts[part].at(rest) == nil {
				g.problems = append(g.problems, fmt.Sprintf("%s: %s: selectable: there is no field %s", mainFile, name, path))
			}
		}
		version["selectableFields"] = fields
	}

	names := object{"kind": name, "listKind": name + "List", "plural": kind["plural"], "singular": strings.ToLower(name)}
	put(names, "shortNames", kind["shortNames"])
	put(names, "categories", kind["categories"])
	metadata := object{"name": fmt.Sprint(kind["plural"], ".", kind["group"])}
	put(metadata, "labels", kind["labels"])
	put(metadata, "annotations", kind["annotations"])
	return encode(object{
		"apiVersion": "apiextensions.k8s.io/v1",
		"kind":       "CustomResourceDefinition",
		"metadata":   metadata,
		"spec":       object{"group": kind["group"], "names": names, "scope": kind["scope"], "versions": []object{version}},
	}), joinLines(g.problems, "\n")
}

func put(o object, key string, value any) {
	if value != nil && value != "" {
		o[key] = value
	}
}

const (
	preserveUnknown = "x-kubernetes-preserve-unknown-fields"
	intOrString     = "x-kubernetes-int-or-string"
)

// generator writes structural OpenAPI. What that cannot say, the host still checks.
type generator struct{ problems []string }

func (g *generator) schema(n *shape, path string) object {
	o := object{}
	if n.computed != "" {
		g.problems = append(g.problems, fmt.Sprintf("%s: %s: a CRD cannot describe this, since %s; declare plain fields and relate them in %s", n.where, path, n.computed, rulesField))
		return o
	}
	put(o, "description", n.doc)
	put(o, "format", n.format)
	if len(n.cel) > 0 {
		o["x-kubernetes-validations"] = n.cel
	}
	switch n.kind {
	case cue.BoolKind:
		o["type"] = "boolean"
	case cue.StringKind:
		o["type"] = "string"
	case cue.IntKind:
		o["type"] = "integer"
		if n.format == "" {
			o["format"] = "int64"
		}
	case cue.FloatKind, cue.NumberKind:
		o["type"] = "number"
	case cue.IntKind | cue.StringKind:
		o[intOrString] = true
		return o
	case cue.ListKind:
		o["type"], o["items"] = "array", g.schema(n.items, path+"[]")
		put(o, "x-kubernetes-list-type", n.listType)
		if n.listKeys != nil {
			o["x-kubernetes-list-map-keys"] = n.listKeys
		}
	case cue.StructKind:
		g.object(o, n, path)
	default:
		o[preserveUnknown] = true
		return o
	}
	maps.Copy(o, validations(n))
	return o
}

func (g *generator) object(o object, n *shape, path string) {
	o["type"] = "object"
	if n.atomic {
		o["x-kubernetes-map-type"] = "atomic"
	}
	switch {
	case n.values != nil && len(n.fields) == 0:
		if n.values.kind == cue.TopKind && n.values.computed == "" {
			o[preserveUnknown] = true
		} else {
			o["additionalProperties"] = g.schema(n.values, path+".*")
		}
	case n.values != nil || n.open: // a CRD cannot have both fields and typed entries
		o[preserveUnknown] = true
	}
	properties := object{}
	var required []string
	for _, name := range slices.Sorted(maps.Keys(n.fields)) {
		f := n.fields[name]
		property := g.schema(f.shape, path+"."+name)
		if fallback := string(f.fallback); !f.optional && !f.required && !slices.Contains([]string{"", "null", "[]"}, fallback) {
			property["default"] = f.fallback
		}
		if f.needed() {
			required = append(required, name)
		}
		properties[name] = property
	}
	if len(properties) > 0 {
		o["properties"] = properties
	}
	if len(required) > 0 {
		o["required"] = required
	}
}

// validations are the keywords that may also stand inside anyOf.
func validations(n *shape) object {
	o := object{}
	if n.enum != nil {
		o["enum"] = n.enum
	}
	var anyOf, allOf []object
	for _, branch := range n.anyOf {
		anyOf = append(anyOf, validations(branch))
	}
	if anyOf != nil {
		o["anyOf"] = anyOf
	}
	for _, p := range n.patterns {
		switch {
		case p.negated:
			allOf = append(allOf, object{"not": object{"pattern": p.String()}})
		case o["pattern"] != nil:
			allOf = append(allOf, object{"pattern": p.String()})
		default:
			o["pattern"] = p.String()
		}
	}
	if allOf != nil {
		o["allOf"] = allOf
	}
	if n.excluded != nil {
		o["not"] = object{"enum": n.excluded}
	}
	for _, b := range n.bounds {
		// The server reads a bound as a float64, and refuses one past its format.
		if f, _ := b.limit.Float64(); f >= 1<<63 || f <= -(1<<63) {
			continue
		}
		key, exclusive := "minimum", "exclusiveMinimum"
		if b.op == cue.LessThanOp || b.op == cue.LessThanEqualOp {
			key, exclusive = "maximum", "exclusiveMaximum"
		}
		o[key] = b.limit
		if b.op == cue.LessThanOp || b.op == cue.GreaterThanOp {
			o[exclusive] = true
		}
	}
	unit := map[cue.Kind]string{cue.StringKind: "Length", cue.ListKind: "Items", cue.StructKind: "Properties"}[n.kind]
	if n.minSize > 0 {
		o["min"+unit] = n.minSize
	}
	if n.maxSize >= 0 {
		o["max"+unit] = n.maxSize
	}
	return o
}
