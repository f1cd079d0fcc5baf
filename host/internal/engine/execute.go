package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// parallelWrites is how many writes of one wave are in flight.
const parallelWrites = 8

// execution is a Pass being carried out.
type execution struct {
	*Pass
	writer Writer
	// parent is the latest version of the parent, and nil once it is gone.
	parent *object.Object
	// latest holds what this pass's writes returned.
	latest map[inventory.Key]*object.Object
	// stale says that the world changed under the plan.
	stale bool
	// unwritten says that something declared is not as declared.
	unwritten bool
}

// Execute carries out the plan: the inventory first, so that nothing can leak,
// then the waves, the deletes, and the status.
func (p *Pass) Execute(ctx context.Context, writer Writer) Outcome {
	defer p.endTurn()
	if p.result.Outcome == abi.Skipped {
		p.outcome.State = Skipped
		return p.outcome
	}
	e := &execution{Pass: p, writer: writer, parent: p.Parent, latest: map[inventory.Key]*object.Object{}}
	if p.result.Outcome == abi.Complete && (p.ran || p.tearingDown) || p.ran && p.result.Outcome == abi.Waiting {
		e.run(ctx)
	}
	p.endTurn()
	switch {
	case e.parent == nil:
		p.outcome.State = Deleted
	case e.stale:
		p.outcome.State, p.outcome.Retry, p.outcome.Again = Waiting, true, true
	default:
		e.report(ctx)
	}
	return p.outcome
}

func (e *execution) run(ctx context.Context) {
	record := e.nextRecord()
	if e.tearingDown {
		e.tearDown(ctx, record)
		return
	}
	if !e.store(ctx, record) || !e.stillStored(ctx) {
		e.unwritten = true
		return
	}
	e.writeWaves(ctx)
	e.endTurn()
	if e.stale || e.unwritten && !e.result.Independent {
		return
	}
	e.each(len(e.requested), func(i int) { e.fulfil(ctx, e.requested[i]) })
	e.removeWaves(ctx, record)
	// A finalize step's writes come before the teardown.
	e.outcome.Again = e.outcome.Again || e.Parent.Deleting() && len(e.latest) > 0
}

// tearDown deletes what is on record, and then lets the parent go.
func (e *execution) tearDown(ctx context.Context, record inventory.Inventory) {
	if e.each(len(e.requested), func(i int) { e.fulfil(ctx, e.requested[i]) }); e.stale || len(e.problems) > 0 {
		return
	}
	// What the finalize step decided must outlast it: what it read may be torn down next.
	if e.ran && slices.ContainsFunc(e.removals, func(r *removal) bool { return !r.done }) {
		record.Finalized = true
		for _, r := range e.removals {
			entry := record.Entries[r.key]
			entry.Retain = r.Retain
			record.Entries[r.key] = entry
		}
		if !e.store(ctx, record) {
			return
		}
	}
	e.removeWaves(ctx, record)
}

func (e *execution) each(n int, do func(i int)) {
	if n <= 1 || e.Simulated {
		for i := range n {
			do(i)
		}
		return
	}
	var group sync.WaitGroup
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	// This goroutine takes part, so the first starts at once, on a stack that is grown.
	for range min(n, parallelWrites) - 1 {
		group.Go(work)
	}
	defer group.Wait() // also after a panic, so that nothing writes once the pass has ended
	work()
}

// rank orders writes: by wave, and within one, first what others live in.
func (w *write) rank() [2]int {
	if w.Ref.Kind == "Namespace" || w.Ref.Kind == "CustomResourceDefinition" {
		return [2]int{w.Wave, 0}
	}
	return [2]int{w.Wave, 1}
}

func (e *execution) writeWaves(ctx context.Context) {
	writes := slices.Clone(e.writes)
	slices.SortStableFunc(writes, func(a, b *write) int { x, y := a.rank(), b.rank(); return slices.Compare(x[:], y[:]) })
	for wave := range runs(writes, func(w *write) int { return w.Wave }) {
		refused := false
		for _, w := range wave {
			if w.problem != nil {
				e.problems, e.unwritten = append(e.problems, w.problem), true
				refused = refused || w.problem.Stalled
			}
		}
		if refused && !e.result.Independent {
			return
		}
		wave = slices.DeleteFunc(slices.Clone(wave), func(w *write) bool { return !w.needed || w.problem != nil })
		for batch := range runs(wave, (*write).rank) {
			e.each(len(batch), func(i int) { e.write(ctx, batch[i]) })
		}
		failed := slices.DeleteFunc(wave, func(w *write) bool { return w.problem == nil })
		for _, w := range failed {
			e.problems, e.unwritten = append(e.problems, w.problem), true
		}
		if e.stale || e.unwritten && !e.result.Independent {
			return
		}
	}
}

// runs yields the stretches of a slice that have an equal key.
func runs[T any, K comparable](items []T, key func(T) K) func(func([]T) bool) {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n := 1
			for n < len(items) && key(items[n]) == key(items[0]) {
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

func (e *execution) write(ctx context.Context, w *write) {
	if mark, _ := e.owner.MarkOn(w.live); mark.Holds() && mark.Holder != w.Holder {
		// The mark is the only record of the claim under the former name.
		released, err := e.strip(ctx, w.Ref, w.live, claimOf(mark.Holder))
		if err != nil {
			w.problem = e.failed("release", w.Ref, err)
			return
		}
		w.live = cmp.Or(released, w.live)
	}
	want, manager := e.marked(w)
	if w.secret != nil {
		data, err := e.fill(ctx, e.writer, w.secret)
		if err != nil {
			w.problem = e.failed("apply", w.Ref, err)
			return
		}
		want = want.With("data", object.Encode(data))
	}
	if w.adopting {
		// Before the mark, after which nothing would look at them again.
		evicted, err := e.evict(ctx, w)
		if err != nil {
			w.problem = e.failed("adopt", w.Ref, err)
			return
		}
		w.live = evicted
	}
	if w.live != nil {
		want.UID = w.live.UID
		// Claims, and a Secret's random values, are carried over from the version read.
		if w.holds() || w.secret != nil || !w.ours && !w.guest() {
			want.ResourceVersion = w.live.ResourceVersion
		}
	}
	written, err := e.writer.Apply(ctx, e.world(w.Ref), Apply{Object: want, Manager: manager, Create: w.live == nil})
	if fields := immutableFields(err); len(fields) > 0 && w.live != nil {
		w.problem = e.replace(ctx, w, strings.Join(fields, ", "))
		return
	}
	if err != nil {
		w.problem = e.failed("apply", w.Ref, err)
		return
	}
	if w.live == nil || written.ResourceVersion != w.live.ResourceVersion {
		e.wrote(w.Ref, written)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.outcome.Repaired = e.outcome.Repaired || w.drift != ""
		if w.adopting {
			e.tell("Adopted", w.Ref)
		}
	}
}

// replace deletes an object whose immutable fields must change. The next pass creates it.
func (e *execution) replace(ctx context.Context, w *write, fields string) *Problem {
	// Holders' finalizers would keep a deleted object for ever.
	if !w.Recreate || !w.ours || w.Create == abi.CreateNever || w.holds() && !w.Holder.Label {
		return stalled(ReasonImmutable, "%s: %s cannot change: undo the edit, or delete the object", w.Ref, fields)
	}
	e.mu.Lock()
	held, retained := e.mayDelete(ctx, w.Ref, w.live, "replaced", 1)
	e.mu.Unlock()
	switch {
	case held != nil:
		return held
	case retained:
		return stalled(ReasonImmutable, "%s: %s cannot change, and policy retains the object", w.Ref, fields)
	}
	left, err := e.writer.Delete(ctx, e.world(w.Ref), w.live.UID, "")
	if err != nil {
		return e.failed("delete", w.Ref, err)
	}
	e.wrote(w.Ref, left)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.outcome.Again = true
	return waiting(ReasonWaiting, "%s is being replaced, as %s changed", w.Ref, fields)
}

// wrote notes a write's result, which is nil for an object that is gone.
func (e *execution) wrote(ref abi.Ref, result *object.Object) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := inventory.KeyOf(ref)
	e.latest[key] = result
	if ref == e.self {
		e.parent = result
	}
	e.outcome.Again = e.outcome.Again || e.observed[key] || e.observed[kindKey(key)]
}

// current is the version of an object to edit: what this pass wrote, or else read.
func (e *execution) current(key inventory.Key, read *object.Object) *object.Object {
	e.mu.Lock()
	defer e.mu.Unlock()
	if key == inventory.KeyOf(e.self) {
		return e.parent
	}
	if written, ok := e.latest[key]; ok {
		return written
	}
	return read
}

// failed notes a write's failure and describes it. A conflict is no failure:
// the plan was made on what is no longer so.
func (e *execution) failed(verb string, ref abi.Ref, err error) *Problem {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.outcome.Retry = true
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	e.stale = e.stale || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	return refusal(verb, ref, err)
}

func (e *execution) note(problem *Problem) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.problems = append(e.problems, problem)
}

// store puts the finalizer and the inventory on the parent, in one request and
// only on the version read, so that no entry is ever overwritten unseen.
func (e *execution) store(ctx context.Context, record inventory.Inventory) bool {
	key := inventory.Prefix + e.Plugin.Name
	if e.parent == nil {
		return false
	}
	if e.Kind.Finalizer == "" || len(record.Entries) == 0 && !e.Kind.Finalize && e.parent.Annotations[key] == "" {
		return true
	}
	record.Revision = cmp.Or(e.Plugin.Digest, record.Revision)
	if record.Finalizer == "" || !e.parent.Deleting() { // later, a renamed one cannot be swapped
		record.Finalizer = e.Kind.Finalizer
	}
	record.Declared = e.declaredFinalizers()
	value, err := record.Encode()
	if err != nil {
		e.note(stalled(ReasonInventory, "%v", err))
		return false
	}
	finalizers := slices.DeleteFunc(slices.Clone(e.parent.Finalizers), func(f string) bool {
		return f != e.Kind.Finalizer && !e.parent.Deleting() && (f == e.record.Finalizer || e.takesOver(f, record.Declared))
	})
	if !slices.Contains(finalizers, e.Kind.Finalizer) && !e.parent.Deleting() {
		finalizers = append(finalizers, e.Kind.Finalizer)
	}
	if value == e.parent.Annotations[key] && slices.Equal(finalizers, e.parent.Finalizers) {
		return true
	}
	return e.editParent(ctx, map[string]any{"finalizers": finalizers, "annotations": map[string]any{key: value}})
}

// stillStored guards a new object against a cache that still has a parent, or
// an entry, which the server has lost. A write to the parent has shown as much.
func (e *execution) stillStored(ctx context.Context) bool {
	isNew := func(w *write) bool { return w.needed && w.problem == nil && !w.ours && !w.unrecorded() }
	if e.parent != e.Parent || !slices.ContainsFunc(e.writes, isNew) {
		return true
	}
	key := inventory.Prefix + e.Plugin.Name
	switch live, err := e.reader.Confirm(ctx, e.world(e.self)); {
	case err != nil:
		e.note(e.failed("read", e.self, err))
	case live == nil:
		e.parent = nil
	case live.UID != e.parent.UID || live.Annotations[key] != e.parent.Annotations[key] || !slices.Equal(live.Finalizers, e.parent.Finalizers):
		e.stale = true
	default:
		return true
	}
	return false
}

// declaredFinalizers are those that the plugin declares on its parent, or once
// did. They are on record because a parent that is restored has no managedFields.
func (e *execution) declaredFinalizers() []string {
	declared := slices.DeleteFunc(slices.Clone(e.record.Declared), func(f string) bool { return !slices.Contains(e.Parent.Finalizers, f) })
	for _, w := range e.writes {
		if w.Ref == e.self && w.desired != nil {
			declared = append(declared, w.desired.Finalizers...)
		}
	}
	slices.Sort(declared)
	return slices.Compact(declared)
}

// letGo ends a teardown.
func (e *execution) letGo(ctx context.Context) {
	if e.parent == nil {
		return
	}
	ours := append(e.declaredFinalizers(), e.Kind.Finalizer, e.record.Finalizer)
	finalizers := slices.DeleteFunc(slices.Clone(e.parent.Finalizers), func(f string) bool { return slices.Contains(ours, f) || e.takesOver(f, nil) })
	if e.editParent(ctx, map[string]any{"finalizers": finalizers, "annotations": map[string]any{inventory.Prefix + e.Plugin.Name: nil}}) {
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

// edit patches the metadata of that version of an object. It returns nil for one that is gone.
func (e *execution) edit(ctx context.Context, ref abi.Ref, live *object.Object, metadata map[string]any) (*object.Object, error) {
	metadata["resourceVersion"] = live.ResourceVersion
	edited, err := e.writer.Patch(ctx, e.world(ref), e.owner.Manager("parent"), object.Encode(map[string]any{"metadata": metadata}))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return edited, err
}
