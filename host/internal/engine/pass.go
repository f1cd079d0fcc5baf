package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// Pass is the gated plan for one parent, with what was read to make it.
// Within it, the parent's own cluster is the zero Target.
type Pass struct {
	Input
	reader Reader
	owner  inventory.Owner
	self   abi.Ref
	asker  *policy.Asker

	// What was read. seen keeps the first version of each object, so that a
	// write's precondition is the version that the decision was made on.
	seen     map[seenKey]*object.Object
	observed map[inventory.Key]bool
	allowed  map[policy.Access]*Problem
	decided  map[abi.Ref]*write
	approved map[inventory.Key]bool
	// slow holds the answers that the guest was stopped for, by query.
	slow      map[string][]byte
	lastQuery string
	// blind is the first read that failed. A pass that is blind prunes nothing.
	blind *Problem
	turn  chan struct{}

	// The plan.
	record      inventory.Inventory
	result      abi.Result
	ran         bool
	writes      []*write
	requested   []*removal
	removals    []*removal
	tearingDown bool

	// mu guards what the writes of one wave share.
	mu       sync.Mutex
	problems []*Problem
	outcome  Outcome
}

type seenKey struct {
	inventory.Key
	apiVersion string
}

// Plan decides what a pass does. Execute or Discard must follow.
func Plan(ctx context.Context, reader Reader, in Input) *Pass {
	p := &Pass{
		Input: in, reader: reader,
		owner: inventory.OwnerOf(in.Plugin.Name, in.Parent.Ref(in.Home)), self: in.Parent.Ref(abi.Target{}),
		seen: map[seenKey]*object.Object{}, observed: map[inventory.Key]bool{}, allowed: map[policy.Access]*Problem{},
		decided: map[abi.Ref]*write{}, approved: map[inventory.Key]bool{}, slow: map[string][]byte{},
	}
	p.outcome.Decisions = map[Decision]int{}
	if err := p.plan(ctx); err != nil {
		p.writes, p.requested, p.removals, p.tearingDown, p.ran = nil, nil, nil, false, false
		p.problems = []*Problem{problemOf(err, ReasonPluginFailed)}
	}
	return p
}

// Discard gives up a plan that will not be executed.
func (p *Pass) Discard() { p.endTurn() }

func (p *Pass) plan(ctx context.Context) (err error) {
	key := inventory.Prefix + p.Plugin.Name
	deleting := p.Parent.Deleting()
	ours := p.Kind.Finalizer == "" || slices.Contains(p.Parent.Finalizers, p.Kind.Finalizer) || p.Parent.Annotations[key] != ""
	if deleting && !ours || p.Plugin.Guest == nil && (!deleting || p.Kind.Finalizer == "") {
		p.result.Outcome = abi.Skipped
		return nil
	}
	if p.paused() {
		return nil
	}
	if p.record, err = inventory.Decode(p.Parent.Annotations[key]); err != nil {
		return stalled(ReasonInventory, "annotation %s cannot be read: %v; restore it, or remove it to start a new record", key, err)
	}

	parent, invalid := p.validated()
	p.asker = p.Policies.For(policy.Subject{
		Plugin: p.Plugin.Name, Home: p.Home.String(), Config: p.Plugin.Config, Parent: forPolicy(parent), Now: p.Now,
		Reader: policyReader{p}, Namespace: func() ([]byte, error) { return p.namespace(ctx) },
	})
	switch {
	case deleting && (!p.Kind.Finalize || p.record.Finalized):
		p.result.Outcome = abi.Complete
		p.planTeardown(ctx)
		return nil
	case p.Plugin.Guest == nil:
		return stalled(ReasonPluginUnloaded, "plugin %q has a step to run at deletion and is not loaded: load it again, or run \"tenon release\"", p.Plugin.Name)
	case p.Plugin.ConfigError != nil:
		return stalled(ReasonConfiguration, "the configuration of plugin %q: %v", p.Plugin.Name, p.Plugin.ConfigError)
	case invalid != nil && !deleting:
		return stalled(ReasonInvalid, "%v", invalid)
	}

	if err := p.planWrites(ctx, parent); err != nil {
		return err
	}
	switch {
	case p.result.Outcome != abi.Complete:
		p.gate(ctx)
	case p.blind != nil:
		p.problems = append(p.problems, p.blind)
	case deleting:
		p.planTeardown(ctx)
	default:
		p.planPrune(ctx)
	}
	return nil
}

// planWrites runs the plugin and decides on all that it asks for.
func (p *Pass) planWrites(ctx context.Context, parent *object.Object) error {
	if err := p.callGuest(ctx, parent); err != nil {
		return err
	}
	if p.result.Outcome == abi.Failed || p.result.Outcome == abi.Skipped {
		return nil
	}
	declared := map[inventory.Key]bool{}
	for _, wanted := range p.result.Writes {
		w, err := p.decide(ctx, wanted)
		if busy, ok := err.(turnTaken); ok { //nolint:errorlint // never wrapped
			if err := p.awaitTurn(ctx, busy); err != nil {
				return err
			}
			p.writes = nil
			return p.planWrites(ctx, parent)
		}
		if err != nil {
			return err
		}
		if declared[w.key] {
			return stalled(ReasonPluginFailed, "plugin %q declares %s twice", p.Plugin.Name, w.Ref)
		}
		declared[w.key] = true
		w.Wave = wanted.Wave
		p.writes = append(p.writes, w)
	}
	return p.planRequests(ctx)
}

// validated returns the parent with its spec defaulted, or as it is with what is wrong.
func (p *Pass) validated() (*object.Object, error) {
	if p.Plugin.Schema == nil {
		return p.Parent, nil
	}
	var stored []byte
	if spec := p.Parent.Get("spec"); spec.Exists() {
		stored = []byte(spec.Raw)
	}
	spec, err := p.Plugin.Schema.Spec(p.Parent.APIVersion, p.Parent.Kind, stored)
	if err != nil {
		return p.Parent, err
	}
	return p.Parent.With("spec", spec), nil
}

func (p *Pass) paused() bool { return Paused(p.Parent) }

func (p *Pass) runAt(t time.Time) {
	if !t.IsZero() && (p.outcome.RunAt.IsZero() || t.Before(p.outcome.RunAt)) {
		p.outcome.RunAt = t
	}
}

// turnTaken says that the pass must wait for its turn to place, outside the guest.
type turnTaken struct{ lock chan struct{} }

func (turnTaken) Error() string { return "another pass is placing" }

// takeTurn makes this the one pass that places. A plugin's kinds share the turn
// of its first, so that two passes cannot each hold what the other needs.
func (p *Pass) takeTurn() error {
	if p.Turns == nil || p.turn != nil {
		return nil
	}
	lock := p.Turns.of(p.Plugin.Places[0])
	select {
	case lock <- struct{}{}:
		p.turn = lock
		return nil
	default:
		return turnTaken{lock}
	}
}

// awaitTurn waits, then forgets what was read before the passes that went first.
func (p *Pass) awaitTurn(ctx context.Context, busy turnTaken) error {
	select {
	case busy.lock <- struct{}{}:
		p.turn = busy.lock
		clear(p.seen)
		clear(p.decided)
		clear(p.slow)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pass) endTurn() {
	if p.turn != nil {
		<-p.turn
		p.turn = nil
	}
}

func (p *Pass) places(ref abi.Ref) bool {
	return slices.Contains(p.Plugin.Places, plugin.GroupKind{Group: ref.Group(), Kind: ref.Kind})
}

// nextRecord is the inventory with this pass's writes on it.
func (p *Pass) nextRecord() inventory.Inventory {
	next := p.record
	next.Entries, next.Finalized = maps.Clone(p.record.Entries), next.Finalized && p.Parent.Deleting()
	for _, w := range p.writes {
		switch {
		case w.unrecorded():
		case w.problem == nil || w.ours:
			next.Entries[w.key] = inventory.Entry{Ref: w.Ref, Wave: w.Wave}
		}
	}
	return next
}
