package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/sdk/abi"
)

// kind is one version of a custom resource.
type kind struct {
	group, version, name string
	// schema is set for a kind that a plugin defines.
	schema gjson.Result
}

func (r *Renderer) define(crd []byte, ours bool) {
	spec := gjson.GetBytes(crd, "spec")
	group, name := spec.Get("group").Str, spec.Get("names.kind").Str
	r.World.Define(group, name, spec.Get("scope").Str != "Cluster")
	for _, version := range spec.Get("versions").Array() {
		k := &kind{group: group, version: version.Get("name").Str, name: name}
		if ours {
			k.schema = version.Get("schema.openAPIV3Schema")
		}
		r.kinds = append(r.kinds, k)
	}
}

// versionsOf returns the apiVersions that fit one which is only a group.
func (r *Renderer) versionsOf(ref abi.Ref) (complete []string) {
	for _, k := range r.kinds {
		if k.group == ref.APIVersion && k.name == ref.Kind {
			complete = append(complete, k.group+"/"+k.version)
		}
	}
	for _, p := range r.plugins {
		for _, parent := range p.Parents {
			if strings.HasPrefix(parent.APIVersion, ref.APIVersion+"/") && parent.Kind == ref.Kind {
				complete = append(complete, parent.APIVersion)
			}
		}
	}
	slices.Sort(complete)
	return slices.Compact(complete)
}

// misspelt returns the parents' kind that a Ref misses only by its version, letter case, plural or punctuation.
func (r *Renderer) misspelt(ref abi.Ref) string {
	defined := func(k *kind) bool { return k.name == ref.Kind && k.group+"/"+k.version == ref.APIVersion }
	if r.Reconciles(ref) || slices.ContainsFunc(r.kinds, defined) {
		return ""
	}
	stem := func(name string) string { return strings.TrimRight(strings.ToLower(name), "s.,; ") }
	for _, p := range r.plugins {
		for _, parent := range p.Parents {
			if stem(parent.Kind) == stem(ref.Kind) && strings.HasPrefix(parent.APIVersion, ref.Group()+"/") {
				return parent.Kind + " in " + parent.APIVersion
			}
		}
	}
	return ""
}

// checkKeys refuses a key that the CRD of a plugin's kind lacks, and so a server
// would drop. The spec of a parent is left to its pass, which checks values too.
func (r *Renderer) checkKeys(ref abi.Ref, document []byte) (err error) {
	i := slices.IndexFunc(r.kinds, func(k *kind) bool {
		return k.schema.Exists() && k.name == ref.Kind && k.group+"/"+k.version == ref.APIVersion
	})
	if i < 0 {
		return nil
	}
	properties := r.kinds[i].schema.Get("properties").Map()
	gjson.ParseBytes(document).ForEach(func(key, value gjson.Result) bool {
		path, unknown := "", true
		if key.Str == "metadata" || key.Str == "spec" && r.Reconciles(ref) {
			return true
		} else if schema, known := properties[key.Str]; known {
			path, unknown = unknownKey(schema, value)
		}
		if unknown {
			err = fmt.Errorf("unknown key %q in %s", key.Str+path, ref)
		}
		return err == nil
	})
	return err
}

// unknownKey returns the path below value of the first key that its OpenAPI schema lacks.
func unknownKey(schema, value gjson.Result) (path string, found bool) {
	if !value.IsObject() && !value.IsArray() {
		return "", false
	}
	keywords := schema.Map()
	properties := keywords["properties"].Map()
	value.ForEach(func(key, inner gjson.Result) bool {
		step, next := "."+key.Str, properties[key.Str]
		switch {
		case value.IsArray():
			step, next = "["+key.String()+"]", keywords["items"]
		case !next.Exists():
			next = keywords["additionalProperties"]
		}
		if next.Exists() {
			path, found = unknownKey(next, inner)
		} else {
			path, found = "", value.IsObject() && !keywords["x-kubernetes-preserve-unknown-fields"].Bool()
		}
		path = step + path
		return !found
	})
	return path, found
}
