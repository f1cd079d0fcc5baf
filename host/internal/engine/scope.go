package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

// scope is whose pass this is. Within a pass, the parent's own cluster is the zero Target.
type scope struct {
	Input
	owner inventory.Owner
	self  abi.Ref
}

func newScope(in Input) *scope {
	return &scope{in, inventory.OwnerOf(in.Plugin.Name, in.Parent.Ref(in.Home)), in.Parent.Ref(abi.Target{})}
}

// recordKey is the annotation that holds the inventory.
func (s *scope) recordKey() string { return inventory.Prefix + s.Plugin.Name }

var hosting = abi.Target{Host: true}

// local spells a target as the pass does: complete, or zero for the parent's.
func (s *scope) local(t abi.Target) abi.Target {
	switch {
	case t.Secret.Name != "":
		t.Secret.Namespace = cmp.Or(t.Secret.Namespace, s.Parent.Namespace)
	case !t.Host && t.Connection == "":
		t.Host, t.Connection, t.Secret = s.Home.Host, s.Home.Connection, s.Home.Secret
		t.Server, t.Path = cmp.Or(t.Server, s.Home.Server), cmp.Or(t.Path, s.Home.Path)
	}
	if inventory.KeyOf(abi.Ref{Target: t}) == inventory.KeyOf(abi.Ref{Target: s.Home}) {
		return abi.Target{}
	}
	return t
}

// world spells a Ref as a Reader or Writer takes it.
func (s *scope) world(ref abi.Ref) abi.Ref {
	if ref.Target == (abi.Target{}) {
		ref.Target = s.Home
	}
	return ref
}

func (s *scope) granted(verb plugin.Verb, ref abi.Ref) error {
	t := s.world(ref).Target
	class, _, _ := strings.Cut(t.String(), ":")
	classes := []string{class}
	if ref.Target == (abi.Target{}) {
		classes = append(classes, "parent")
		ownKind := func(k plugin.Parent) bool { return k.Kind == ref.Kind && k.APIVersion == ref.APIVersion }
		if verb == plugin.Read && slices.ContainsFunc(s.Plugin.Parents, ownKind) {
			return nil
		}
	}
	if s.Plugin.Allows(verb, ref.Group(), ref.Kind, classes...) {
		return nil
	}
	return stalled(ReasonNotGranted, "plugin %q has no grant to %s %s on target %q: add one to its manifest",
		s.Plugin.Name, verb, strings.TrimSuffix(ref.Kind+"."+ref.Group(), "."), classes[len(classes)-1])
}

func (s *scope) places(ref abi.Ref) bool {
	return slices.Contains(s.Plugin.Places, plugin.GroupKind{Group: ref.Group(), Kind: ref.Kind})
}

// validated returns the parent with its spec defaulted, or as it is with what is wrong.
func (s *scope) validated() (*object.Object, error) {
	if s.Plugin.Schema == nil {
		return s.Parent, nil
	}
	var stored []byte
	if spec := s.Parent.Get("spec"); spec.Exists() {
		stored = []byte(spec.Raw)
	}
	spec, err := s.Plugin.Schema.Spec(s.Parent.APIVersion, s.Parent.Kind, stored)
	if err != nil {
		return s.Parent, err
	}
	return s.Parent.With("spec", spec), nil
}

// forGuest is an object as a plugin sees it.
func (s *scope) forGuest(live *object.Object, on abi.Target) []byte {
	if live == nil {
		return nil
	}
	view := live.Without(inventory.IsRecord)
	if view.IsSecret() {
		filled := map[string]bool{}
		for key, value := range view.Data() {
			filled[key] = len(value) > 0
		}
		view = view.With("keys", object.Encode(filled))
		if s.granted(plugin.Reveal, live.Ref(on)) != nil {
			view = view.With("data", nil)
		}
	}
	return object.Encode(view)
}
