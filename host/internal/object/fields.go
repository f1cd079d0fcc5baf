package object

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Fields is a set of fields in the format of managedFields. A nil set holds
// nothing; an empty one holds its whole value.
type Fields map[string]any

// Owned returns the fields that a manager has applied.
func (o *Object) Owned(manager, subresource string) Fields {
	for _, m := range o.ManagedFields {
		if m.Name == manager && m.Operation == "Apply" && m.Subresource == subresource {
			fields, _ := Map(m.Fields) // a damaged entry owns nothing
			if len(fields) > 0 {
				return fields
			}
		}
	}
	return nil
}

// Rival names the other manager that wrote the object last.
func (o *Object) Rival() string {
	latest := Manager{Name: "another controller"}
	for _, m := range o.ManagedFields {
		if m.Subresource == "" && !strings.HasPrefix(m.Name, ManagerPrefix) && m.Time >= latest.Time {
			latest = m
		}
	}
	return latest.Name
}

// Field returns the set under a key of a map.
func (f Fields) Field(key string) Fields { return f.at("f:" + key) }

func (f Fields) at(element string) Fields {
	child, _ := f[element].(map[string]any)
	return child
}

func (f Fields) whole() bool { return f != nil && len(f) == 0 }

// Item returns the set for an item of a keyed list or of a set.
func (f Fields) Item(item any) Fields { return f.at(f.element(item)) }

// element is an item's name in the set, or "".
func (f Fields) element(item any) (partial string) {
	fields, isMap := item.(map[string]any)
	if !isMap {
		return "v:" + string(Encode(item))
	}
	for _, element := range slices.Sorted(maps.Keys(f)) {
		key, ok := strings.CutPrefix(element, "k:")
		if !ok {
			continue
		}
		// The server completes a key from defaults, as with a port's protocol.
		switch equal, absent := compareKey(key, fields); {
		case equal && !absent:
			return element
		case equal && partial == "":
			partial = element
		}
	}
	return partial
}

func compareKey(encoded string, item map[string]any) (equal, absent bool) {
	key, _ := Map([]byte(encoded))
	for name, want := range key {
		switch value, ok := item[name]; {
		case !ok:
			absent = true
		case reflect.DeepEqual(value, want):
			equal = true
		default:
			return false, false
		}
	}
	return equal, absent
}

// Extract returns the part of a value that the set holds.
func (f Fields) Extract(value any) any {
	if f == nil {
		return nil
	}
	if f.whole() {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		part := map[string]any{}
		for key, field := range value {
			if owned := f.Field(key).Extract(field); owned != nil {
				part[key] = owned
			}
		}
		return part
	case []any:
		var part []any
		for _, item := range value {
			if owned := f.Item(item).Extract(item); owned != nil {
				part = append(part, owned)
			}
		}
		return part
	}
	return value
}

// Drift returns the path of a desired field that someone has changed since it
// was applied, or "". The server moves a field to whoever changes it, so a
// field that is still in the set is as we left it, however the server spelled
// it. live is called only where the set does not tell.
func (f Fields) Drift(desired any, live func() any) (path string, drifted bool) {
	if fields, isMap := desired.(map[string]any); isMap && len(fields) > 0 && (f.whole() || f == nil && live() != nil) {
		// This is an atomic map, or one whose every field was taken.
		held, _ := live().(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if !covers(held[key], fields[key]) {
				return "." + key, true
			}
		}
	}
	if f.whole() || isZero(desired) && (f != nil || isEmpty(desired) || live() == nil) {
		return "", false
	}
	if f == nil {
		return "", !reflect.DeepEqual(desired, live())
	}
	switch desired := desired.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(desired)) {
			field := func() any { fields, _ := live().(map[string]any); return fields[key] }
			if path, drifted := f.Field(key).Drift(desired[key], field); drifted {
				return "." + key + path, true
			}
		}
	case []any:
		for _, item := range desired {
			element := f.element(item)
			owned := f.at(element)
			twin := func() any {
				items, _ := live().([]any)
				for _, other := range items {
					if owned == nil && reflect.DeepEqual(item, other) || owned != nil && f.element(other) == element {
						return other
					}
				}
				return nil
			}
			if path, drifted := owned.Drift(item, twin); drifted {
				return "[]" + path, true
			}
		}
	}
	return "", false
}

// covers reports whether live is desired, give or take defaults and zero values.
func covers(live, desired any) bool {
	switch desired := desired.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, field := range desired {
			if !covers(fields[key], field) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, desired, covers)
	}
	return desired == nil || live == nil && isZero(desired) || bytes.Equal(Encode(live), Encode(desired))
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil
}

func isZero(value any) bool { return isEmpty(value) || reflect.ValueOf(value).IsZero() }

// Compact returns a value without the nulls, empty maps and empty lists in its maps.
func Compact(value any) any {
	switch value := value.(type) {
	case map[string]any:
		compact := make(map[string]any, len(value))
		for key, field := range value {
			if field = Compact(field); !isEmpty(field) {
				compact[key] = field
			}
		}
		return compact
	case []any:
		compact := make([]any, len(value))
		for i, item := range value {
			compact[i] = Compact(item)
		}
		return compact
	}
	return value
}

// Values returns the strings in a set, such as that of finalizers.
func (f Fields) Values() (values []string) {
	for element := range f {
		if quoted, ok := strings.CutPrefix(element, "v:"); ok {
			values = append(values, strings.Trim(quoted, `"`))
		}
	}
	return values
}
