package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// parallelRequests is how many requests of one wave are in flight.
const parallelRequests = 8

// outdated is the problem of a write that finds the world changed under the plan.
var outdated = waiting(ReasonWaiting, "what the pass read has changed")

// execution is a Plan being carried out.
type execution struct {
	*Plan
	server World
	// stored says that the inventory was written, and written that all that was declared is as declared.
	stored, written bool

	// mu guards what the writes of one wave share.
	mu sync.Mutex
	// parent is the latest version of the parent, and nil once it is gone.
	parent *object.Object
	// latest holds what this pass's writes returned.
	latest    map[inventory.Key]*object.Object
	immutable map[inventory.Key]immutable
	problems  []*Problem
	outcome   Outcome
}

// execute makes the plan's writes: the inventory first, so that nothing can leak, then the waves, then the deletes.
func execute(ctx context.Context, server World, p *Plan) *execution {
	defer p.turn.end()
	e := &execution{
		Plan: p, server: server, parent: p.Parent, problems: slices.Clone(p.problems), outcome: p.outcome,
		latest: map[inventory.Key]*object.Object{}, immutable: map[inventory.Key]immutable{},
	}
	e.outcome.Events = slices.Clone(e.outcome.Events)
	if !e.annotate(ctx) {
		return e
	}
	switch p.mode {
	case skipping:
	case reporting:
		if !p.recordIsWhole && len(p.record.Entries) > 0 {
			e.store(ctx, p.record)
		}
	case writing, pruning:
		e.converge(ctx)
	case tearingDown, releasing:
		e.written = true
		e.tearDown(ctx)
	}
	return e
}

// conclude writes the status, if the pass has one to give.
func (e *execution) conclude(ctx context.Context) Outcome {
	switch e.outcome.Memory = e.memory(); {
	case e.mode == skipping:
		e.outcome.State = Skipped
	case e.parent == nil:
		e.outcome.State = Deleted
	case slices.Contains(e.problems, outdated):
		e.outcome.State, e.outcome.Retry, e.outcome.Again = Waiting, true, true
	default:
		e.report(ctx)
	}
	return e.outcome
}

func (e *execution) converge(ctx context.Context) {
	if !e.store(ctx, e.record) || !e.stillStored(ctx) {
		return
	}
	e.written = e.writeWaves(ctx)
	e.turn.end()
	if slices.Contains(e.problems, outdated) || !e.written && !e.independent() {
		return
	}
	e.fulfilRequests(ctx)
	e.removeWaves(ctx, e.record)
	// A finalize step's writes come before the teardown.
	e.outcome.Again = e.outcome.Again || e.Parent.Deleting() && len(e.latest) > 0
}

// each runs n steps together, notes their problems in order, and reports whether there were none.
func (e *execution) each(n int, do func(i int) *Problem) bool {
	problems := make([]*Problem, n)
	e.inParallel(n, func(i int) { problems[i] = do(i) })
	return e.note(problems...)
}

// note reports whether there was nothing to note.
func (e *execution) note(problems ...*Problem) bool {
	before := len(e.problems)
	e.problems = append(e.problems, slices.DeleteFunc(problems, func(p *Problem) bool { return p == nil })...)
	return len(e.problems) == before
}

func (s *scope) inParallel(n int, do func(i int)) {
	if n <= 1 || s.Simulated {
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
	for range min(n, parallelRequests) - 1 {
		group.Go(work)
	}
	defer group.Wait() // also after a panic, so that nothing writes once the pass has ended
	work()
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

func (e *execution) locked(do func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	do()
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

// failed describes a write's failure. A conflict is no failure: the plan was made on what is no longer so.
func (e *execution) failed(verb string, ref abi.Ref, err error) *Problem {
	e.locked(func() { e.outcome.Retry = true })
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return outdated
	}
	return refusal(verb, ref, err)
}

// edit patches the metadata of that version of an object. It returns nil for one that is gone.
func (e *execution) edit(ctx context.Context, ref abi.Ref, live *object.Object, metadata map[string]any) (*object.Object, error) {
	metadata["resourceVersion"] = live.ResourceVersion
	edited, err := e.server.Patch(ctx, e.world(ref), e.owner.Manager("parent"), object.Encode(map[string]any{"metadata": metadata}))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return edited, err
}
