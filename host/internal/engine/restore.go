package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/secret"
	"github.com/tenon/tenon/sdk/abi"
)

// DefaultRestoreWait is the RestoreWait of a host that is not told another.
const DefaultRestoreWait = time.Hour

// unknownUID is on the record of a restored parent whose backup named no UID.
const unknownUID = "unknown"

// restored reports whether a record was made for an earlier object of the parent's
// name, and the parent has yet to find all that is on it. What such a parent
// lacks may still be on its way, and so may its reasons to want what it has.
func (s *scope) restored(record inventory.Inventory) bool {
	switch {
	case len(record.Entries) == 0 || control(s.Parent, RestoredKey) == s.Parent.UID:
		return false
	case record.UID != "":
		return record.UID != s.Parent.UID
	}
	// The first release recorded no UID, but its write left a field manager on the object that it was for.
	wrote := func(m object.Manager) bool {
		return m.Name == s.owner.Manager("parent") && m.Time >= s.Parent.CreationTimestamp
	}
	// An object that was never on a server, as in a rendered case, has only the host's managers, with no time.
	served := func(m object.Manager) bool { return m.Time != "" || !strings.HasPrefix(m.Name, object.ManagerPrefix) }
	return slices.ContainsFunc(s.Parent.ManagedFields, served) && !slices.ContainsFunc(s.Parent.ManagedFields, wrote)
}

// restoreEnds is when a restored parent stops waiting for its objects.
func (s *scope) restoreEnds() time.Time { return createdAt(s.Parent).Add(s.RestoreWait) }

func createdAt(o *object.Object) time.Time {
	at, _ := time.Parse(time.RFC3339, o.CreationTimestamp) // an object without one is as old as can be
	return at
}

func (s *scope) restoring(format string, args ...any) *Problem {
	return waiting(ReasonRestoring, "this %s comes from a backup or an export, and %s; if the restore is complete, set the annotation %s: %s",
		s.Parent.Kind, fmt.Sprintf(format, args...), RestoredKey, s.Parent.UID)
}

// awaitRestore returns a problem if an object that is absent may yet be restored.
func (o *observer) awaitRestore(ref abi.Ref) error {
	_, recorded := o.record.Entries[inventory.KeyOf(ref)]
	if !recorded || o.Parent.Deleting() || !o.restored(o.record) || !o.Now.Before(o.restoreEnds()) {
		return nil
	}
	o.outcome.runAt(o.restoreEnds())
	return o.awaiting(ref)
}

func (s *scope) awaiting(ref abi.Ref) *Problem {
	return s.restoring("waits for %s until %s", ref, s.restoreEnds().Format(time.RFC3339))
}

// awaitPlaces keeps a restored parent from being placed anew while its place may yet be restored.
func (o *observer) awaitPlaces(ctx context.Context) error {
	if len(o.Plugin.Places) == 0 || !o.restored(o.record) {
		return nil
	}
	for _, entry := range o.record.Sorted() {
		if !o.places(entry.Ref) {
			continue
		}
		_, live, err := o.recorded(ctx, entry.Ref)
		if live == nil && (err == nil || absent(err)) {
			err = o.awaitRestore(entry.Ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// irreplaceable says that a new object would not be what a backup holds. A custom
// resource may be a parent with an inventory, or have another controller's state.
func (w write) irreplaceable() bool {
	random := false
	_ = secret.Walk(w.Data, nil, func(v abi.Value, _ string) error { // planSecret reports its faults
		random = random || v.Random > 0
		return nil
	})
	custom := strings.Contains(w.Ref.Group(), ".") && !strings.HasSuffix(w.Ref.Group(), ".k8s.io")
	return random || custom || w.Create == abi.CreateOnce || w.Ref.Kind == "PersistentVolumeClaim"
}

// filterOf compiles the filters of a list. What is claimed under the parent's UID
// includes what its mark shows it to have claimed under an earlier one.
func (s *scope) filterOf(list abi.List) (*object.Filter, error) {
	claim, owner := list.Finalizer, s.owner // the filter outlives the pass
	prefix, byUID := strings.CutSuffix(claim, s.Parent.UID)
	if !byUID || prefix == "" {
		return object.NewFilter(list)
	}
	list.Finalizer = ""
	filter, err := object.NewFilter(list)
	if err != nil {
		return nil, err
	}
	key := owner.ShareKey()
	return filter.Where(claim, func(live *object.Object) bool {
		if _, marked := live.Annotations[key]; marked {
			if mark, _ := owner.MarkOn(live); mark.Holder.Prefix == prefix && !mark.Released && mark.Stands(live) {
				return true
			}
		}
		return slices.Contains(live.Finalizers, claim)
	}), nil
}

// sparingRestored is the plan in which a restored parent deletes and forgets nothing, and notes when that has found everything.
func (p Plan) sparingRestored(stored inventory.Inventory) Plan {
	if p.record.UID = p.Parent.UID; !p.restored(stored) {
		return p
	}
	if p.Parent.Deleting() {
		// What a finalize step decides is of this parent, and must be read back as that.
		if p.mode != tearingDown {
			p.record.UID = cmp.Or(stored.UID, unknownUID)
		}
		return p
	}
	whole := p.mode == pruning && !slices.ContainsFunc(p.writes, func(w write) bool { return w.problem != nil && w.problem.Reason == ReasonRestoring })
	for i := range p.removals {
		switch r := &p.removals[i]; {
		case r.done && r.live == nil && !r.abandoned && p.Now.Before(p.restoreEnds()):
			r.done, r.problem, whole = false, p.awaiting(r.Ref), false
			p.outcome.runAt(p.restoreEnds())
		case !r.done && (r.live == nil || !r.live.Deleting()):
			r.reason, r.problem, whole = "", cmp.Or(r.problem, p.restoring("keeps %s, which it had then and does not ask for now", r.Ref)), false
		}
	}
	if whole {
		return p
	}
	p.record.UID = cmp.Or(stored.UID, unknownUID)
	for _, r := range p.requests {
		if r.takesAway() {
			p.problems = append(p.problems, p.restoring("leaves %s as it is", r.Ref))
		}
	}
	p.requests = slices.DeleteFunc(p.requests, request.takesAway)
	for i, w := range p.writes {
		if w.pending() && w.immutable != "" {
			p.writes[i].problem = p.restoring("does not replace %s", w.Ref)
		}
	}
	return p
}
