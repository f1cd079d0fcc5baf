package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tenon/tenon/host/internal/inventory"
)

// nextRecord is the inventory with a pass's writes on it.
func (s *scope) nextRecord(stored inventory.Inventory, writes []write) inventory.Inventory {
	next := stored
	next.Entries, next.Finalized = maps.Clone(stored.Entries), next.Finalized && s.Parent.Deleting()
	next.Revision = cmp.Or(s.Plugin.Digest, stored.Revision)
	// The finalizers that the plugin declares on its parent, or once did, are on
	// record because a parent that is restored has no managedFields.
	next.Declared = slices.DeleteFunc(slices.Clone(stored.Declared), func(f string) bool { return !slices.Contains(s.Parent.Finalizers, f) })
	for _, w := range writes {
		if !w.unrecorded() && (w.problem == nil || w.ours) {
			next.Entries[w.key] = inventory.Entry{Ref: w.Ref, Wave: w.Wave}
		}
		if w.Ref == s.self && w.desired != nil {
			next.Declared = append(next.Declared, w.desired.Finalizers...)
		}
	}
	slices.Sort(next.Declared)
	next.Declared = slices.Compact(next.Declared)
	return next
}

// store puts the finalizer and the inventory on the parent, in one request and
// only on the version read, so that no entry is ever overwritten unseen.
func (e *execution) store(ctx context.Context, record inventory.Inventory) bool {
	if e.parent == nil {
		return false
	}
	stored := e.parent.Annotations[e.recordKey()]
	if e.Kind.Finalizer == "" || len(record.Entries) == 0 && !e.Kind.Finalize && stored == "" {
		return true
	}
	finalizers := e.parent.Finalizers
	if !e.parent.Deleting() { // later, a renamed one cannot be swapped
		finalizers = slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool {
			return f != e.Kind.Finalizer && (f == record.Finalizer || e.takesOver(f, record.Declared))
		})
		if record.Finalizer = e.Kind.Finalizer; !slices.Contains(finalizers, e.Kind.Finalizer) {
			finalizers = append(finalizers, e.Kind.Finalizer)
		}
	}
	record.Finalizer = cmp.Or(record.Finalizer, e.Kind.Finalizer)
	value, err := record.Encode()
	if err != nil {
		return e.note(stalled(ReasonInventory, "%v", err))
	}
	unchanged := value == stored
	// A record of the first release is not written only to add the UID.
	if record.UID = ""; !unchanged && stored != "" && !e.restored(record) {
		earlier, _ := record.Encode() // it is shorter
		unchanged = earlier == stored
	}
	if unchanged && slices.Equal(finalizers, e.parent.Finalizers) {
		return true
	}
	landed := e.editParent(ctx, map[string]any{"finalizers": finalizers, "annotations": map[string]any{e.recordKey(): value}})
	e.stored = e.stored || landed
	return landed
}

// annotate makes the plan's other edits of the parent.
func (e *execution) annotate(ctx context.Context) bool {
	if len(e.annotations) == 0 {
		return true
	}
	annotations := map[string]any{}
	for key, value := range e.annotations {
		if annotations[key] = value; value == "" {
			annotations[key] = nil
		}
	}
	return e.editParent(ctx, map[string]any{"annotations": annotations})
}

// stillStored guards a new object against a cache that still has a parent, or
// an entry, which the server has lost. A write to the parent has shown as much.
func (e *execution) stillStored(ctx context.Context) bool {
	isNew := func(w write) bool { return w.pending() && !w.ours && !w.unrecorded() }
	if e.parent != e.Parent || !slices.ContainsFunc(e.writes, isNew) {
		return true
	}
	key := e.recordKey()
	switch live, err := e.server.Confirm(ctx, e.world(e.self)); {
	case err != nil:
		e.note(e.failed("read", e.self, err))
	case live == nil:
		e.parent = nil
	case live.UID != e.parent.UID || live.Annotations[key] != e.parent.Annotations[key] || !slices.Equal(live.Finalizers, e.parent.Finalizers):
		e.note(outdated)
	default:
		return true
	}
	return false
}

// letGo ends a teardown.
func (e *execution) letGo(ctx context.Context) {
	if e.parent == nil {
		return
	}
	ours := slices.Concat(e.record.Declared, []string{e.Kind.Finalizer, e.record.Finalizer})
	finalizers := slices.DeleteFunc(slices.Clone(e.parent.Finalizers), func(f string) bool { return slices.Contains(ours, f) || e.takesOver(f, nil) })
	if e.editParent(ctx, map[string]any{"finalizers": finalizers, "annotations": map[string]any{e.recordKey(): nil}}) {
		e.parent = nil
	}
}

func (e *execution) editParent(ctx context.Context, metadata map[string]any) bool {
	edited, err := e.edit(ctx, e.self, e.parent, metadata)
	if err != nil {
		e.note(e.failed("update", e.self, err))
		return false
	}
	e.parent = edited
	return edited != nil
}
