package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
)

// rank orders writes: by wave, and within one, first what others live in.
func (w write) rank() [2]int {
	if w.Ref.Kind == "Namespace" || w.Ref.Kind == "CustomResourceDefinition" {
		return [2]int{w.Wave, 0}
	}
	return [2]int{w.Wave, 1}
}

// writeWaves reports whether all that was declared is now as declared.
func (e *execution) writeWaves(ctx context.Context) bool {
	writes, written := slices.Clone(e.writes), true
	slices.SortStableFunc(writes, func(a, b write) int { x, y := a.rank(), b.rank(); return slices.Compare(x[:], y[:]) })
	for wave := range runs(writes, func(w write) int { return w.Wave }) {
		refused := false
		for _, w := range wave {
			written = e.note(w.problem) && written
			refused = refused || w.problem != nil && w.problem.Stalled
		}
		if refused && !e.independent() {
			break
		}
		for batch := range runs(slices.DeleteFunc(wave, func(w write) bool { return !w.pending() }), write.rank) {
			written = e.each(len(batch), func(i int) *Problem { return e.write(ctx, &batch[i]) }) && written
		}
		if slices.Contains(e.problems, outdated) || !written && !e.independent() {
			break
		}
	}
	return written
}

func (e *execution) write(ctx context.Context, w *write) *Problem {
	var postponed bool
	// What follows a recreation keeps its place after that, in the next round.
	e.locked(func() { postponed = len(e.immutable) > 0 && (w.permit != nil || !w.recreatable()) })
	if postponed {
		return outdated
	} else if w.permit != nil {
		return e.recreate(ctx, w)
	}
	live := w.live
	if mark, _ := e.owner.MarkOn(live); mark.Holds() && mark.Holder != w.Holder {
		// The mark is the only record of the claim under the former name.
		released, err := e.strip(ctx, w.Ref, live, claimOf(mark.Holder))
		if err != nil {
			return e.failed("release", w.Ref, err)
		}
		live = cmp.Or(released, live)
	}
	want, manager := e.marked(w, live)
	if w.secret != nil {
		data, err := e.fill(ctx, w.secret)
		if err != nil {
			return e.failed("apply", w.Ref, err)
		}
		want = want.With("data", object.Encode(data))
	}
	if w.adopting {
		// Before the mark, after which nothing would look at them again.
		var err error
		if live, err = e.evict(ctx, w, live); err != nil {
			return e.failed("adopt", w.Ref, err)
		}
	}
	if live != nil {
		want.UID = live.UID
		// Claims, and a Secret's random values, are carried over from the version read.
		if w.holds() || w.secret != nil || !w.ours && !w.guest() {
			want.ResourceVersion = live.ResourceVersion
		}
	}
	written, err := e.server.Apply(ctx, e.world(w.Ref), Apply{Object: want, Manager: manager, Create: live == nil})
	if fields := strings.Join(immutableFields(err), ", "); fields != "" && live != nil {
		if _, again := e.known.immutable[w.key]; w.recreatable() && !again {
			e.locked(func() { e.immutable[w.key] = immutable{live.UID, w.hash, fields} })
			return outdated
		}
		return stalled(ReasonImmutable, "%s: %s cannot change: undo the edit, or delete the object", w.Ref, fields)
	}
	if err != nil {
		return e.failed("apply", w.Ref, err)
	}
	if live == nil || written.ResourceVersion != live.ResourceVersion {
		e.wrote(w.Ref, written)
		e.locked(func() {
			if e.outcome.Repaired = e.outcome.Repaired || w.drift != ""; w.adopting {
				e.outcome.tell("Adopted", w.Ref)
			}
		})
	}
	return nil
}

// recreate deletes an object whose immutable fields must change. The next pass creates it.
func (e *execution) recreate(ctx context.Context, w *write) *Problem {
	if _, problem := e.delete(ctx, w.permit); problem != nil {
		return problem
	}
	e.locked(func() { e.outcome.Again = true })
	return waiting(ReasonWaiting, "%s is being replaced, as %s changed", w.Ref, w.immutable)
}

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

// evict clears the former operator's hold on an adopted object. Its owner
// references would let the garbage collector delete it without asking policy.
func (e *execution) evict(ctx context.Context, w *write, live *object.Object) (*object.Object, error) {
	ref, declared := w.Ref, w.desired.Finalizers
	if w.holds() {
		declared = slices.Concat(declared, inventory.Holders(live, w.Holder))
	}
	finalizers := slices.DeleteFunc(slices.Clone(live.Finalizers), func(f string) bool { return e.takesOver(f, declared) })
	owners := slices.DeleteFunc(slices.Clone(live.OwnerReferences), func(owner jsontext.Value) bool {
		return gjson.GetBytes(owner, "controller").Bool() || gjson.GetBytes(owner, "uid").Str == e.Parent.UID
	})
	if len(finalizers) == len(live.Finalizers) && len(owners) == len(live.OwnerReferences) {
		return live, nil
	}
	edited, err := e.edit(ctx, ref, live, map[string]any{"finalizers": finalizers, "ownerReferences": owners})
	if edited == nil {
		edited = live
	}
	return edited, err
}
