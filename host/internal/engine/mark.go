package engine

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// marked returns the object to apply, with its marks and holders, and the field manager for it.
func (s *scope) marked(w *write, live *object.Object) (*object.Object, string) {
	o := *w.desired
	if live != nil && w.Create == abi.CreateOnce {
		o = object.Object{APIVersion: o.APIVersion, Kind: o.Kind, Meta: object.Meta{Name: o.Name, Namespace: o.Namespace}}
	}
	o.Labels, o.Annotations = cloned(o.Labels), cloned(o.Annotations)
	mark := inventory.Mark{Hash: w.hash, Retain: w.Retain, Background: w.Background, Holder: w.Holder}
	if w.Create == abi.CreateOnce {
		mark.Hash = ""
	}
	// Finalizers are not what gets copied, and an object's annotations must have room for thousands of claims.
	if !w.holds() || w.Holder.Label {
		mark.At = inventory.Place(&o)
	}
	manager := s.owner.Manager("")
	switch {
	case w.unrecorded():
	case w.guest():
		o.Annotations[s.owner.ShareKey()], manager = mark.String(), s.owner.GuestManager()
	case w.holds():
		// All holders write under one manager, each repeating the others' claims
		// at the version read. A holder that leaves then takes no field with it.
		manager = s.owner.Manager("shared")
		maps.Copy(o.Annotations, inventory.HolderMarks(live, w.Holder))
		if mark.Hash != "" {
			o.Annotations[inventory.AppliedKey+"."+s.owner.Plugin], mark.Hash = mark.Hash, ""
		}
		o.Annotations[s.owner.ShareKey()] = mark.String()
		if w.Create != abi.CreateNever || live != nil && live.Annotations[inventory.OwnerKey] == s.owner.Plugin {
			o.Annotations[inventory.OwnerKey] = s.owner.Plugin
		}
		holders := append(inventory.Holders(live, w.Holder), w.Holder.Prefix+w.Holder.Name)
		if w.Holder.Label {
			for _, holder := range holders {
				o.Labels[holder] = "true"
			}
		} else {
			o.Finalizers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Finalizers, holders))))
		}
	default:
		o.Annotations[inventory.OwnerKey], o.Annotations[inventory.AppliedKey] = s.owner.Name, mark.String()
	}
	switch {
	case w.Create != abi.CreateOnce:
	case live == nil:
		// A manager that never applies again, so that no later apply prunes these fields.
		manager = s.owner.Manager("initial")
	default:
		// One that has never had fields, so that it prunes none.
		manager = s.owner.Manager("marks")
	}
	return &o, manager
}

func cloned(m map[string]string) map[string]string {
	clone := make(map[string]string, len(m)+2)
	maps.Copy(clone, m)
	return clone
}

// differs reports whether a write is needed, with no request to the server: the
// mark's hash says whether the plugin changed its mind, and managedFields
// whether anyone else changed the object.
func (s *scope) differs(w *write) bool {
	if w.live == nil {
		return true
	}
	want, manager := s.marked(w, w.live)
	shared := inventory.AppliedKey + "." + s.owner.Plugin
	if w.holds() && w.Create != abi.CreateOnce && want.Annotations[shared] != w.live.Annotations[shared] || w.secret.renews() {
		return true
	}
	for key, value := range want.Annotations {
		if held, ok := w.live.Annotations[key]; inventory.IsRecord(key) && (!ok || !inventory.Same(held, value)) {
			return true
		}
	}
	owned := w.live.Owned(manager, "")
	if w.secret.changed(owned.Field("data")) {
		return true
	}
	w.drift = drift(want.Without(inventory.IsRecord), w.live, owned)
	return w.drift != ""
}

func drift(want, live *object.Object, owned object.Fields) string {
	metadata := owned.Field("metadata")
	for field, pair := range map[string][2]map[string]string{"labels": {want.Labels, live.Labels}, "annotations": {want.Annotations, live.Annotations}} {
		for key, value := range pair[0] {
			if held, ok := pair[1][key]; (!ok || held != value) && metadata.Field(field).Field(key) == nil {
				return "metadata"
			}
		}
	}
	if slices.ContainsFunc(want.Finalizers, func(f string) bool { return !slices.Contains(live.Finalizers, f) }) && !live.Deleting() {
		return "metadata"
	}
	body, _ := object.Map(want.Body) // Decode has checked it
	liveBody := sync.OnceValue(func() any { m, _ := object.Map(live.Body); return m })
	if owned == nil {
		owned = object.Fields{".": nil}
	}
	path, _ := owned.Drift(body, liveBody)
	return strings.TrimPrefix(path, ".")
}
