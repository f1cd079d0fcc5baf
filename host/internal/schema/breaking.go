package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Breaking lists the edits from one CRD to another that could lose stored
// values or make them invalid. An edit that is not known to be safe counts.
func Breaking(oldCRD, newCRD []byte) []string {
	before, err := crdSpec(oldCRD)
	if err != nil {
		return []string{"the old CRD cannot be read: " + err.Error()}
	}
	after, err := crdSpec(newCRD)
	if err != nil {
		return []string{"the new CRD cannot be read: " + err.Error()}
	}
	var e edits
	e.same("group", before["group"], after["group"])
	e.same("scope", before["scope"], after["scope"])
	for _, name := range []string{"kind", "plural"} {
		e.same("names."+name, child(before, "names")[name], child(after, "names")[name])
	}
	versions := objects(after["versions"])
	for _, was := range objects(before["versions"]) {
		name := fmt.Sprint(was["name"])
		i := slices.IndexFunc(versions, func(v object) bool { return v["name"] == name })
		if i < 0 {
			e.add(name, "version dropped")
			continue
		}
		is := versions[i]
		if was["served"] == true && is["served"] != true {
			e.add(name, "no longer served")
		}
		if was["storage"] == true && is["storage"] != true {
			e.add(name, "no longer the storage version")
		}
		if child(was, "subresources", "status") != nil && child(is, "subresources", "status") == nil {
			e.add(name, "status subresource dropped")
		}
		e.schema(name, child(was, "schema", "openAPIV3Schema"), child(is, "schema", "openAPIV3Schema"))
	}
	slices.Sort(e)
	return e
}

func crdSpec(crd []byte) (object, error) {
	data, err := decode(crd)
	if err != nil {
		return nil, err
	}
	root, _ := data.(object)
	if spec := child(root, "spec"); spec != nil {
		return spec, nil
	}
	return nil, fmt.Errorf("%s has no spec", show(data))
}

func child(o object, keys ...string) object {
	for _, key := range keys {
		o, _ = o[key].(object)
	}
	return o
}

type edits []string

func (e *edits) add(path, format string, args ...any) {
	*e = append(*e, path+": "+fmt.Sprintf(format, args...))
}

func (e *edits) same(path string, was, is any) {
	if !equal(was, is) {
		e.add(path, "changed from %s to %s", show(was), show(is))
	}
}

func (e *edits) schema(path string, was, is object) {
	widened := is["type"] == nil && is[preserveUnknown] == true ||
		is[intOrString] == true && (was["type"] == "integer" || was["type"] == "string") ||
		was["type"] == "integer" && is["type"] == "number"
	if !widened && typeName(was) != typeName(is) {
		e.add(path, "retyped from %s to %s", typeName(was), typeName(is))
		return
	}
	keywords := object{}
	maps.Copy(keywords, was)
	maps.Copy(keywords, is)
	for keyword := range keywords {
		if !equal(was[keyword], is[keyword]) {
			e.keyword(path, keyword, was, is)
		}
	}
}

func typeName(schema object) string {
	if name, ok := schema["type"].(string); ok {
		return name
	}
	if schema[intOrString] == true {
		return "int-or-string"
	}
	return "any value"
}

// keyword judges a keyword that differs.
func (e *edits) keyword(path, keyword string, was, is object) {
	before, after := was[keyword], is[keyword]
	switch keyword {
	case "type", intOrString, "default", "description", "title", "example", "externalDocs":
	case "properties":
		e.properties(path, was, is)
	case "items", "additionalProperties":
		suffix := map[string]string{"items": "[]", "additionalProperties": ".*"}[keyword]
		switch {
		case after == nil && is[preserveUnknown] != true:
			e.add(path+suffix, "entries dropped")
		case before != nil && after != nil:
			e.schema(path+suffix, child(was, keyword), child(is, keyword))
		}
	case preserveUnknown:
		if before == true {
			e.add(path, "unknown fields are no longer preserved")
		}
	case "required":
		for _, name := range added(before, after) {
			if child(is, "properties", fmt.Sprint(name))["default"] == nil {
				e.add(fmt.Sprint(path, ".", name), "newly required")
			}
		}
	case "enum":
		if before == nil {
			e.add(path, "now limited to %s", showAll(added(nil, after)))
		} else if lost := added(after, before); after != nil && len(lost) > 0 {
			e.add(path, "no longer allows %s", showAll(lost))
		}
	case "x-kubernetes-validations":
		for _, rule := range added(celRules(before), celRules(after)) {
			e.add(path, "new rule %s", show(rule))
		}
	case "minimum", "minLength", "minItems", "minProperties", "maximum", "maxLength", "maxItems", "maxProperties":
		old, had := before.(json.Number)
		limit, has := after.(json.Number)
		if has && (!had || (compare(limit, old) > 0) == strings.HasPrefix(keyword, "min")) {
			e.add(path, "%s tightened to %s", keyword, limit)
		}
	case "pattern", "format", "anyOf", "allOf", "oneOf", "not", "multipleOf", "exclusiveMinimum", "exclusiveMaximum":
		if after != nil && (before != "int32" || after != "int64") {
			e.add(path, "%s added or changed", keyword)
		}
	default:
		if keyword != "nullable" || after != true {
			e.add(path, "%s changed, which is not known to be safe", keyword)
		}
	}
}

func (e *edits) properties(path string, was, is object) {
	for name := range child(was, "properties") {
		if now := child(is, "properties", name); now != nil {
			e.schema(path+"."+name, child(was, "properties", name), now)
		} else if is[preserveUnknown] != true {
			e.add(path+"."+name, "field dropped")
		}
	}
	for name := range child(is, "properties") {
		if was[preserveUnknown] == true && child(was, "properties", name) == nil {
			e.schema(path+"."+name, object{preserveUnknown: true}, child(is, "properties", name))
		}
	}
}

// added returns the items of the list after that the list before lacks.
func added(before, after any) (found []any) {
	old, _ := before.([]any)
	now, _ := after.([]any)
	for _, item := range now {
		if !slices.ContainsFunc(old, func(o any) bool { return equal(o, item) }) {
			found = append(found, item)
		}
	}
	return found
}

func celRules(validations any) (rules []any) {
	for _, v := range objects(validations) {
		rules = append(rules, v["rule"])
	}
	return rules
}
