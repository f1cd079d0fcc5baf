package memory

import (
	"reflect"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
)

// Without schemas, every list is atomic except these two.
const (
	finalizersPath = ".metadata.finalizers"
	conditionsPath = ".status.conditions"
)

// part is a piece of a map or of a list that is not atomic, under its name in a set of fields.
type part struct {
	element, path string
	value         any
}

// split returns the parts of a value, and false for one that is atomic.
func split(value any, path string) (parts []part, ok bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			parts = append(parts, part{"f:" + key, path + "." + key, field})
		}
		return parts, true
	case []any:
		for _, item := range value {
			if fields, _ := item.(map[string]any); path == conditionsPath {
				parts = append(parts, part{"k:" + string(object.Encode(map[string]any{"type": fields["type"]})), path + "[]", item})
			} else {
				parts = append(parts, part{"v:" + string(object.Encode(item)), path + "[]", item})
			}
		}
		return parts, path == finalizersPath || path == conditionsPath
	}
	return nil, false
}

// join is the reverse of split, for a value of the same type as like.
func join(parts []part, like any) any {
	if _, isList := like.([]any); isList {
		items := []any{}
		for _, p := range parts {
			items = append(items, p.value)
		}
		return items
	}
	fields := map[string]any{}
	for _, p := range parts {
		fields[p.element[len("f:"):]] = p.value
	}
	return fields
}

func find(parts []part, element string) int {
	return slices.IndexFunc(parts, func(p part) bool { return p.element == element })
}

func child(set map[string]any, element string) map[string]any {
	fields, _ := set[element].(map[string]any)
	return fields
}

func fieldsOf(value any, path string) map[string]any {
	set := map[string]any{}
	if parts, ok := split(value, path); ok {
		for _, p := range parts {
			set[p.element] = fieldsOf(p.value, p.path)
		}
	}
	return set
}

// overlay returns live with config on it, less what was in the set before and is in none of the others.
func overlay(live, config any, path string, before map[string]any, others []map[string]any) any {
	old, splits := split(live, path)
	given, givenSplits := split(config, path)
	if !splits || config != nil && (!givenSplits || reflect.TypeOf(live) != reflect.TypeOf(config)) {
		if config == nil && len(others) > 0 {
			return live
		}
		return config
	}
	var merged []part
	for _, p := range old {
		var theirs []map[string]any
		for _, set := range others {
			if fields := child(set, p.element); fields != nil {
				theirs = append(theirs, fields)
			}
		}
		ours := child(before, p.element)
		if i := find(given, p.element); i >= 0 {
			p.value = overlay(p.value, given[i].value, p.path, ours, theirs)
		} else if ours != nil {
			p.value = overlay(p.value, nil, p.path, ours, theirs)
			if rest, _ := split(p.value, p.path); p.value == nil || len(rest) == 0 && len(theirs) == 0 {
				continue
			}
		}
		merged = append(merged, p)
	}
	for _, p := range given {
		if find(old, p.element) < 0 {
			merged = append(merged, p)
		}
	}
	return join(merged, live)
}

// managed is the part of an object whose fields have managers.
func managed(o *object.Object) map[string]any {
	return (&object.Object{Body: o.Body, Meta: object.Meta{Labels: o.Labels, Annotations: o.Annotations, Finalizers: o.Finalizers}}).Map()
}

func ownedBy(o *object.Object) map[string]any {
	set := fieldsOf(managed(o), "")
	delete(set, "f:apiVersion")
	delete(set, "f:kind")
	if len(child(set, "f:metadata")) == 0 {
		delete(set, "f:metadata")
	}
	return set
}

func merge(live, config *object.Object, apply engine.Apply) (*object.Object, error) {
	if live == nil {
		setManager(config, apply.Manager, "", ownedBy(config))
		return config, nil
	}
	subresource := ""
	if apply.Status {
		subresource = "status"
	}
	var others []map[string]any
	for _, m := range live.ManagedFields {
		if m.Name != apply.Manager || m.Subresource != subresource {
			others = append(others, live.Owned(m.Name, m.Subresource))
		}
	}
	var before map[string]any
	for _, m := range live.ManagedFields {
		if m.Name == apply.Manager && m.Subresource == subresource {
			before, _ = object.Map(m.Fields) // a damaged entry owns nothing
		}
	}
	if apply.Status && before == nil {
		// Output that comes back as input has lost its managers, and these must not linger.
		var passing []any
		for _, name := range []string{"Reconciling", "Stalled", "Paused"} {
			passing = append(passing, map[string]any{"type": name, "status": "", "reason": "", "message": "", "lastTransitionTime": "", "observedGeneration": 0})
		}
		before = fieldsOf(map[string]any{"status": map[string]any{"conditions": passing}}, "")
	}
	merged, err := object.Decode(object.Encode(overlay(live.Map(), config.Map(), "", before, others)))
	if err != nil {
		return nil, err
	}
	disown(live, merged)
	setManager(merged, apply.Manager, subresource, ownedBy(config))
	return merged, nil
}

// disown takes from every manager the fields that a write changed.
func disown(before, after *object.Object) {
	old, next := managed(before), managed(after)
	for _, m := range before.ManagedFields {
		if m.Operation == "Apply" {
			setManager(after, m.Name, m.Subresource, unchanged(before.Owned(m.Name, m.Subresource), old, next, ""))
		}
	}
}

func unchanged(set map[string]any, before, after any, path string) map[string]any {
	if reflect.DeepEqual(before, after) {
		return set
	}
	old, _ := split(before, path)
	next, _ := split(after, path)
	var kept map[string]any
	for _, p := range old {
		if i := find(next, p.element); i >= 0 && child(set, p.element) != nil {
			if fields := unchanged(child(set, p.element), p.value, next[i].value, p.path); fields != nil {
				if kept == nil {
					kept = map[string]any{}
				}
				kept[p.element] = fields
			}
		}
	}
	return kept
}

// claimMarked gives an object that Tenon owns, read from a file without its
// managers, a manager for its fields, so that one which is no longer declared
// goes. It is no Apply, so the engine still compares values to find drift.
func claimMarked(o *object.Object) {
	plugin, _, owned := strings.Cut(o.Annotations[inventory.OwnerKey], " ")
	if owned && len(o.ManagedFields) == 0 && strings.Contains(o.Annotations[inventory.AppliedKey], "hash=") {
		fields := ownedBy(&object.Object{Body: o.With("status", nil).Body})
		o.ManagedFields = []object.Manager{{Name: object.ManagerPrefix + plugin, Operation: "Update", Fields: object.Encode(fields)}}
	}
}
