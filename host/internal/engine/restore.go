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
	created := func(m object.Manager) bool { return !strings.HasPrefix(m.Name, object.ManagerPrefix) }
	return s.Now.Before(s.restoreEnds()) && slices.ContainsFunc(s.Parent.ManagedFields, created) && !slices.ContainsFunc(s.Parent.ManagedFields, wrote)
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
	return o.restoring("waits for %s until %s", ref, o.restoreEnds().Format(time.RFC3339))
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

// irreplaceable says that a new object would not be what a backup holds.
func (w write) irreplaceable() bool {
	random := false
	_ = secret.Walk(w.Data, nil, func(v abi.Value, _ string) error { // planSecret reports its faults
		random = random || v.Random > 0
		return nil
	})
	return random || w.Create == abi.CreateOnce || w.Ref.Kind == "PersistentVolumeClaim"
}

// formerlyClaimed adds, to a list of what is claimed under the parent's UID, the
// objects that its record and their marks show it to have claimed under an earlier one.
func (o *observer) formerlyClaimed(ctx context.Context, list abi.List, ref abi.Ref, listed []*object.Object) ([]*object.Object, error) {
	prefix, byUID := strings.CutSuffix(list.Finalizer, o.Parent.UID)
	if !byUID || prefix == "" {
		return listed, nil
	}
	list.Finalizer = ""
	filter, _ := object.NewFilter(list) // the list has passed
	for _, entry := range o.record.Sorted() {
		key := inventory.KeyOf(entry.Ref)
		if kindKey(key) != kindKey(inventory.KeyOf(ref)) || ref.Namespace != "" && ref.Namespace != key.Namespace ||
			slices.ContainsFunc(listed, func(live *object.Object) bool { return live.Namespace == key.Namespace && live.Name == key.Name }) {
			continue
		}
		entry.Target, entry.APIVersion = ref.Target, ref.APIVersion
		live, err := o.get(ctx, entry.Ref)
		if err != nil && !absent(err) {
			return nil, err
		}
		if mark, _ := o.owner.MarkOn(live); mark.Holder.Prefix == prefix && mark.Holder.Name != o.Parent.UID && mark.Stands(live) && filter.Matches(live) {
			listed = append(slices.Clip(listed), live)
			object.Sort(listed)
		}
	}
	return listed, nil
}

// sparingRestored is the plan that prunes nothing of a restored parent, and notes when that has found everything.
func (p Plan) sparingRestored(stored inventory.Inventory) Plan {
	if !p.restored(stored) {
		p.record.UID = p.Parent.UID
		return p
	}
	whole := p.mode == pruning && !slices.ContainsFunc(p.writes, func(w write) bool { return w.problem != nil && w.problem.Reason == ReasonRestoring })
	for i, r := range p.removals {
		if p.mode == pruning && !r.done && (r.live == nil || !r.live.Deleting()) {
			p.removals[i].reason, p.removals[i].problem, whole = "", p.restoring("keeps %s, which it had then and does not ask for now", r.Ref), false
		}
	}
	// What a finalize step decides is of this parent, and must be read back as that.
	if p.record.UID = cmp.Or(stored.UID, unknownUID); whole || p.mode == tearingDown {
		p.record.UID = p.Parent.UID
	}
	return p
}
