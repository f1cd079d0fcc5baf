package engine

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
)

// takesOver reports whether a finalizer is that of the operator being replaced:
// one that tenon.dev/adopt lists or, if it lists none, one in the parent's API group.
func (s *scope) takesOver(finalizer string, declared []string) bool {
	names := controlList(s.Parent, AdoptKey)
	if slices.Contains(declared, finalizer) || strings.HasPrefix(finalizer, "tenon.dev/") {
		return false
	}
	domain, _, _ := strings.Cut(finalizer, "/")
	group := s.self.Group()
	return slices.Contains(names, finalizer) || slices.Contains(names, domain) ||
		slices.Contains(names, "true") && group != "" && (domain == group || strings.HasSuffix(domain, "."+group))
}

// evict returns an adopted object without the former operator's hold, or nil if that
// has none. Its owner references would let the garbage collector delete it without asking policy.
func (s *scope) evict(w *write) *object.Object {
	after, declared := *w.live, w.desired.Finalizers
	if w.holds() {
		declared = slices.Concat(declared, inventory.Holders(w.live, w.Holder))
	}
	after.Finalizers = slices.DeleteFunc(slices.Clone(after.Finalizers), func(f string) bool { return s.takesOver(f, declared) })
	after.OwnerReferences = slices.DeleteFunc(slices.Clone(after.OwnerReferences), func(owner jsontext.Value) bool {
		return gjson.GetBytes(owner, "controller").Bool() || gjson.GetBytes(owner, "uid").Str == s.Parent.UID
	})
	if len(after.Finalizers) == len(w.live.Finalizers) && len(after.OwnerReferences) == len(w.live.OwnerReferences) {
		return nil
	}
	return &after
}
