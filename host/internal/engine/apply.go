package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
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
	if w.former != (abi.Holder{}) {
		renamed, err := e.renameClaim(ctx, w)
		if err != nil {
			return e.failed("update", w.Ref, err)
		}
		live = cmp.Or(renamed, live)
	}
	want, manager := e.marked(w, live)
	if w.secret != nil {
		data, err := e.fill(ctx, w.secret)
		if err != nil {
			return e.failed("apply", w.Ref, err)
		}
		want = want.With("data", object.Encode(data))
	}
	if w.evicted != nil {
		// Before the mark, after which nothing would look at them again.
		evicted, err := e.edit(ctx, w.Ref, live, map[string]any{"finalizers": w.evicted.Finalizers, "ownerReferences": w.evicted.OwnerReferences})
		if err != nil {
			return e.failed("adopt", w.Ref, err)
		}
		live = cmp.Or(evicted, live)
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

// renameClaim swaps the claim and its mark in one request, so that the object is never without either.
func (e *execution) renameClaim(ctx context.Context, w *write) (*object.Object, error) {
	claim := claimOf(w.former)
	after, _ := stripped(w.live, claim)
	labels, annotations := nulls(claim.Labels), map[string]any{}
	if w.holds() {
		want, _ := e.marked(w, w.live)
		annotations[e.owner.ShareKey()] = want.Annotations[e.owner.ShareKey()]
		if name := w.Holder.Prefix + w.Holder.Name; w.Holder.Label {
			labels[name] = "true"
		} else if !slices.Contains(after.Finalizers, name) {
			after.Finalizers = append(after.Finalizers, name)
		}
	}
	renamed, err := e.edit(ctx, w.Ref, w.live, map[string]any{"finalizers": after.Finalizers, "labels": labels, "annotations": annotations})
	if err == nil {
		e.wrote(w.Ref, renamed)
	}
	return renamed, err
}
