package release

import (
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
)

// edit is a change of one object's metadata. A nil value removes a key.
type edit struct {
	live                *object.Object
	labels, annotations map[string]*string
	finalizers          []string
}

func newEdit(live *object.Object) *edit {
	return &edit{live, map[string]*string{}, map[string]*string{}, slices.Clone(live.Finalizers)}
}

func (e *edit) set(annotation, value string) {
	if e.live.Annotations[annotation] != value {
		e.annotations[annotation] = &value
	}
}

func (e *edit) drop(annotations ...string) {
	for _, key := range annotations {
		if _, has := e.live.Annotations[key]; has {
			e.annotations[key] = nil
		}
	}
}

func (e *edit) dropFinalizers(names ...string) {
	e.finalizers = slices.DeleteFunc(e.finalizers, func(f string) bool { return slices.Contains(names, f) })
}

// patch returns a merge patch for the version read, or nil if nothing changes.
func (e *edit) patch() []byte {
	if len(e.labels)+len(e.annotations) == 0 && len(e.finalizers) == len(e.live.Finalizers) {
		return nil
	}
	return object.Encode(map[string]any{"metadata": map[string]any{
		"resourceVersion": e.live.ResourceVersion, "labels": e.labels, "annotations": e.annotations, "finalizers": e.finalizers,
	}})
}

// unmark takes off what one parent has put on the object, if that has its mark. It returns a claim that has to stay.
func (e *edit) unmark(owner inventory.Owner, leaving map[string]bool) (kept string) {
	declared := func(manager string) []string {
		return e.live.Owned(manager, "").Field("metadata").Field("finalizers").Values()
	}
	switch mark, ours := owner.MarkOn(e.live); {
	case !ours:
	case !mark.Shared:
		e.drop(inventory.OwnerKey, inventory.AppliedKey)
		e.dropFinalizers(declared(owner.Manager(""))...)
	case !mark.Holds():
		e.drop(owner.ShareKey())
		e.dropFinalizers(declared(owner.GuestManager())...)
	case heldByOthers(e.live, leaving):
		mark.Released = true
		e.set(owner.ShareKey(), mark.String())
		return claimOf(mark)
	default:
		e.dropClaims()
	}
	return ""
}

// dropClaims takes off every holder, and the marks that holders share.
func (e *edit) dropClaims() {
	for key, mark := range inventory.Claims(e.live) {
		if e.drop(key); mark.Holder.Label {
			e.labels[claimOf(mark)] = nil
		} else {
			e.dropFinalizers(claimOf(mark))
		}
	}
	for key, value := range e.live.Annotations {
		// The owner of a shared object is a plugin, not a parent.
		if strings.HasPrefix(key, inventory.AppliedKey+".") || key == inventory.OwnerKey && !strings.Contains(value, " ") {
			e.drop(key)
		}
	}
}

func claimOf(mark inventory.Mark) string { return mark.Holder.Prefix + mark.Holder.Name }

// heldByOthers reports whether a parent that stays with Tenon holds the object.
func heldByOthers(live *object.Object, leaving map[string]bool) bool {
	for key, mark := range inventory.Claims(live) {
		if !mark.Released && !leaving[key] {
			return true
		}
	}
	return false
}

// leftOver reports whether an object is held only by parents that were released.
func leftOver(o *object.Object) bool { return len(inventory.Claims(o)) > 0 && !heldByOthers(o, nil) }

// ownFinalizers returns the finalizers in Tenon's domain, other than other parents' claims.
func ownFinalizers(o *object.Object) []string {
	claims := slices.Collect(maps.Values(inventory.Claims(o)))
	return slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool {
		return !strings.HasPrefix(f, "tenon.dev/") || slices.ContainsFunc(claims, func(m inventory.Mark) bool { return claimOf(m) == f })
	})
}
