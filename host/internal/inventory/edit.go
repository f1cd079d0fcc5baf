package inventory

import (
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/object"
)

// Edit is a change of one object's metadata. A nil value removes a key.
type Edit struct {
	live                *object.Object
	labels, annotations map[string]*string
	finalizers          []string
}

// NewEdit returns an Edit that changes nothing.
func NewEdit(live *object.Object) *Edit {
	return &Edit{live, map[string]*string{}, map[string]*string{}, slices.Clone(live.Finalizers)}
}

// Set gives an annotation a value.
func (e *Edit) Set(annotation, value string) {
	if e.live.Annotations[annotation] != value {
		e.annotations[annotation] = &value
	}
}

// Drop removes annotations.
func (e *Edit) Drop(annotations ...string) {
	for _, key := range annotations {
		if _, has := e.live.Annotations[key]; has {
			e.annotations[key] = nil
		}
	}
}

// DropFinalizers removes finalizers.
func (e *Edit) DropFinalizers(names ...string) {
	e.finalizers = slices.DeleteFunc(e.finalizers, func(f string) bool { return slices.Contains(names, f) })
}

// Patch returns a merge patch for the version read, or nil if nothing changes.
func (e *Edit) Patch() []byte {
	if len(e.labels)+len(e.annotations) == 0 && len(e.finalizers) == len(e.live.Finalizers) {
		return nil
	}
	return object.Encode(map[string]any{"metadata": map[string]any{
		"resourceVersion": e.live.ResourceVersion, "labels": e.labels, "annotations": e.annotations, "finalizers": e.finalizers,
	}})
}

// Unmark takes off what one parent has put on the object, if that has its mark.
// leaving holds the ShareKey of each parent that goes with it. It says why a
// finalizer or a claim has to stay, if one does.
func (e *Edit) Unmark(owner Owner, leaving map[string]bool) (kept string) {
	// An object that is being deleted would go with its last finalizer.
	const deleting = ", without which its deletion would go on"
	mark, ours := owner.MarkOn(e.live)
	switch {
	case !ours:
		return ""
	case !mark.Holds():
		manager, keys := owner.GuestManager(), []string{owner.ShareKey()}
		if !mark.Shared {
			manager, keys = owner.Manager(""), []string{OwnerKey, AppliedKey}
		}
		e.Drop(keys...)
		declared := e.live.Owned(manager, "").Field("metadata").Field("finalizers").Values()
		if slices.Sort(declared); len(declared) > 0 && e.live.Deleting() {
			return "keeps the finalizer " + strings.Join(declared, ", ") + deleting
		}
		e.DropFinalizers(declared...)
		return ""
	case e.live.Deleting() && !mark.Holder.Label && slices.Contains(e.finalizers, mark.Claim()):
		kept = deleting
	case heldByOthers(e.live, leaving):
		kept = ", so that its other holders do not delete it"
	default:
		e.DropClaims()
		return ""
	}
	mark.Released = true
	e.Set(owner.ShareKey(), mark.String())
	return "keeps the claim " + mark.Claim() + kept
}

// DropClaims takes off every holder, and the marks that holders share. It
// leaves the claims that keep an object which is being deleted.
func (e *Edit) DropClaims() {
	for key, mark := range Claims(e.live) {
		if mark.Holder.Label {
			e.labels[mark.Claim()] = nil
		} else if e.live.Deleting() && slices.Contains(e.finalizers, mark.Claim()) {
			continue
		}
		e.Drop(key)
		e.DropFinalizers(mark.Claim())
	}
	for key, value := range e.live.Annotations {
		// The owner of a shared object is a plugin, not a parent.
		if strings.HasPrefix(key, AppliedKey+".") || strings.HasPrefix(key, VanishedPrefix) || key == OwnerKey && !strings.Contains(value, " ") {
			e.Drop(key)
		}
	}
}

// heldByOthers reports whether a parent that stays with Tenon holds the object.
func heldByOthers(live *object.Object, leaving map[string]bool) bool {
	for key, mark := range Claims(live) {
		if !mark.Released && !leaving[key] {
			return true
		}
	}
	return false
}

// LeftOver reports whether an object is held only by parents that were released.
func LeftOver(o *object.Object) bool { return len(Claims(o)) > 0 && !heldByOthers(o, nil) }
