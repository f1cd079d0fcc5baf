package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// removal is the decision on an entry whose object is no longer wanted.
type removal struct {
	inventory.Entry
	key  inventory.Key
	live *object.Object
	mark inventory.Mark
	// reason, if set, is why the object is to be deleted, as tenon.cleanup is told.
	reason string
	permit *permit
	// unknown says that the object could not be read, and abandoned that it is given up for that.
	unknown, abandoned bool
	problem            *Problem
	// unmark, if set, is the patch that takes the parent's marks off, and is all that happens to the object.
	unmark []byte
	// done says that the entry only has to come off the inventory.
	done bool
}

// prune decides on the entries of a record that a complete result leaves out.
func (v *view) prune(ctx context.Context, record inventory.Inventory, p Plan) (removals []removal) {
	// A write that could not be admitted may lack the namespace that its entry has.
	refs := slices.Clone(p.result.Keep)
	for _, w := range p.writes {
		if !w.unrecorded() {
			refs = append(refs, w.Ref)
		}
	}
	wanted, retained := v.onRecord(record, refs), v.onRecord(record, slices.Concat(p.result.Retain, unrecorded(p.writes)))
	namesakes := map[[2]string][]abi.Ref{}
	for key, entry := range p.record.Entries {
		if _, old := record.Entries[key]; wanted[key] || !old {
			name := [2]string{key.Kind, key.Name}
			namesakes[name] = append(namesakes[name], entry.Ref)
		}
	}
	for _, entry := range record.Sorted() {
		if key := inventory.KeyOf(entry.Ref); !wanted[key] {
			entry.Retain = retained[key]
			r := v.removal(ctx, entry, "pruned")
			v.spareIfWanted(ctx, &r, namesakes[[2]string{key.Kind, key.Name}])
			removals = append(removals, r)
		}
	}
	return removals
}

// spareIfWanted drops an entry whose object is still wanted under another API
// group, or by another way to its cluster.
func (v *view) spareIfWanted(ctx context.Context, r *removal, namesakes []abi.Ref) {
	for _, ref := range namesakes {
		if r.done || r.live == nil || ref.Namespace != "" && r.live.Namespace != "" && ref.Namespace != r.live.Namespace {
			continue
		}
		twin := &removal{Entry: inventory.Entry{Ref: ref}}
		if err := v.find(ctx, twin); err != nil && !absent(err) {
			r.problem = problemOf(err, ReasonUnreachable)
		} else if twin.live != nil && twin.live.UID == r.live.UID {
			r.reason, r.problem, r.done = "", nil, true
		}
	}
}

// tearDown decides on every entry.
func (v *view) tearDown(ctx context.Context, p Plan) (removals []removal) {
	spared := unrecorded(p.writes)
	if p.result != nil {
		spared = slices.Concat(spared, p.result.Retain, p.result.Keep)
	}
	retained := v.onRecord(p.record, spared)
	for _, entry := range p.record.Sorted() {
		entry.Retain = entry.Retain || retained[inventory.KeyOf(entry.Ref)]
		removals = append(removals, v.removal(ctx, entry, "parentDeleted"))
	}
	return removals
}

// release decides on every entry of a parent whose objects are to stay.
func (v *view) release(ctx context.Context, record inventory.Inventory) (removals []removal) {
	for _, entry := range record.Sorted() {
		r := v.removal(ctx, entry, "")
		if r.problem == nil && r.live != nil && r.Ref != v.self {
			edit := inventory.NewEdit(r.live)
			edit.Unmark(v.owner, map[string]bool{v.owner.ShareKey(): true})
			r.unmark = edit.Patch()
		}
		r.reason, r.done = "", r.problem == nil && r.unmark == nil
		removals = append(removals, r)
	}
	return removals
}

// unrecorded names the objects that are only made sure of, and so stay even if they were once on record.
func unrecorded(writes []write) (refs []abi.Ref) {
	for _, w := range writes {
		if w.unrecorded() {
			refs = append(refs, w.Ref)
		}
	}
	return refs
}

// onRecord finds entries by a plugin's Refs, with no request to their targets.
func (s *scope) onRecord(record inventory.Inventory, refs []abi.Ref) map[inventory.Key]bool {
	found := map[inventory.Key]bool{}
	for _, ref := range refs {
		ref.Target = s.local(ref.Target)
		key := inventory.KeyOf(ref)
		for _, key.Namespace = range []string{ref.Namespace, "", s.Parent.Namespace} {
			if _, ok := record.Entries[key]; ok && (ref.Namespace == "" || key.Namespace == ref.Namespace || key.Namespace == "") {
				found[key] = true
				break
			}
		}
	}
	return found
}

func (v *view) removal(ctx context.Context, entry inventory.Entry, reason string) removal {
	r := removal{Entry: entry, key: inventory.KeyOf(entry.Ref)}
	err := v.find(ctx, &r)
	switch {
	case err != nil && Abandons(v.Parent, entry.Target):
		r.done, r.abandoned = true, true
		return r
	case absent(err):
		r.done = true
		return r
	case err != nil:
		r.unknown, r.reason, r.problem = true, reason, problemOf(err, ReasonUnreachable)
		if entry.Target != (abi.Target{}) {
			r.problem.Message += "; to leave what is there behind, set the annotation " + AbandonKey + ": " + entry.Target.String()
		}
		return r
	}

	var ours bool
	r.mark, ours = v.owner.MarkOn(r.live)
	retain := r.mark.Retain || entry.Retain
	switch {
	case !ours, r.Ref == v.self && v.Parent.Deleting(), retain && !r.mark.Shared:
		r.done = true
	case r.live.Deleting() || retain:
	case !r.mark.Shared:
		r.reason = reason
	case r.mark.Holds() && !r.sharedWithOthers():
		r.reason = "released"
	}
	return r
}

// awaits reports whether the entry stays on record until that version of its object is gone.
func (r removal) awaits(live *object.Object) bool {
	return live != nil && live.Deleting() && !r.mark.Background && !r.Retain && !r.mark.Retain &&
		(!r.mark.Shared || r.mark.Holds() && !r.sharedWithOthers())
}

func (r removal) irreversible() bool {
	if r.problem != nil || r.live == nil {
		return false
	}
	_, claimed := stripped(r.live, claimOf(r.mark.Holder))
	return r.permit != nil || r.unmark != nil || r.Retain || !r.done && (claimed || r.mark.Shared && !r.mark.Holds())
}

func (r removal) sharedWithOthers() bool {
	ours := r.mark.Holder.Prefix + r.mark.Holder.Name
	return slices.ContainsFunc(inventory.Holders(r.live, r.mark.Holder), func(holder string) bool { return holder != ours })
}

// find reads an entry's object. That it is absent or not ours is confirmed with
// the server, since the entry is then dropped and the object never looked for again.
func (v *view) find(ctx context.Context, r *removal) error {
	ref, cached, err := v.recorded(ctx, r.Ref)
	r.live = cached
	if err != nil && !absent(err) && !unserved(err) {
		return err
	}
	// Whoever edits the parent can write an entry, so only its admitted form is used.
	r.Ref = ref
	if _, ours := v.owner.MarkOn(r.live); ours || errors.Is(err, errGivenUp) {
		return err
	}
	live, err := v.reader.Confirm(ctx, v.world(ref))
	if err != nil {
		return v.unread(ctx, ref, err)
	}
	v.confirmed[question{ref: v.world(ref)}] = listOf(live)
	if r.live = live; live != nil {
		r.APIVersion = live.APIVersion
	}
	return nil
}
