package engine

import (
	"context"
	"slices"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/sdk/abi"
)

// mode is what a pass does.
type mode int

const (
	// skipping leaves the parent alone.
	skipping mode = iota
	// reporting writes only the status.
	reporting
	// writing also makes the plugin's writes and requests.
	writing
	// pruning also lets go of what is no longer declared.
	pruning
	// tearingDown lets go of all that is on record, and then of the parent.
	tearingDown
)

// Plan is all that a pass will do. It does not change once it is gated.
type Plan struct {
	*scope
	known lessons
	mode  mode
	// record is the inventory to store first, with this pass's writes on it.
	record inventory.Inventory
	// result is nil unless the plugin ran.
	result   *abi.Result
	writes   []write
	requests []request
	removals []removal
	problems []*Problem
	// observed holds what the plugin has looked at, so that writing it calls for another pass.
	observed map[inventory.Key]bool
	outcome  Outcome
	turn     *turn
}

// plan compares what is declared with what is on record. Its deletes have yet to pass the gate.
func plan(ctx context.Context, v *view, seen observation) Plan {
	p := Plan{
		scope: v.scope, known: v.lessons, mode: seen.mode, record: seen.record, result: seen.result, writes: seen.writes, requests: seen.requests,
		problems: seen.problems, observed: v.observed, outcome: seen.outcome, turn: v.turn,
	}
	if v.blind != nil {
		p = p.blinded(v.blind)
	}
	if p.mode == tearingDown {
		// Nothing can be written to a target that is gone, and nothing there needs it.
		p.writes = slices.DeleteFunc(p.writes, func(w write) bool { return w.gone })
		if p.Kind.Finalizer == "" || slices.ContainsFunc(p.writes, func(w write) bool { return w.needed || w.problem != nil }) {
			p.mode = p.shortOfTeardown()
		}
	}
	if p.mode < writing {
		return p
	}
	p.record = v.nextRecord(seen.record, p.writes)
	switch p.mode {
	case pruning:
		p.removals = v.prune(ctx, seen.record, p)
	case tearingDown:
		p.removals = v.tearDown(ctx, p)
	}
	return p
}

// blinded is the plan after a read has failed, which deletes nothing.
func (p Plan) blinded(why *Problem) Plan {
	p.mode, p.problems, p.requests = min(p.mode, writing), append(slices.Clip(p.problems), why), slices.Clone(p.requests)
	for i := range p.requests {
		p.requests[i].deletes = false
	}
	return p
}

// shortOfTeardown is the mode for a parent whose teardown cannot begin.
func (p Plan) shortOfTeardown() mode {
	if p.result == nil {
		return reporting
	}
	return writing
}

func (p Plan) independent() bool { return p.result != nil && p.result.Independent }

// Fault returns what would stall the parent, as far as the plan can tell, or nil.
func (p *Plan) Fault() *Problem {
	problems := slices.Clone(p.problems)
	for _, w := range p.writes {
		problems = append(problems, w.problem)
	}
	if r := p.result; r != nil && (r.Outcome == abi.Failed || r.Errored) {
		problems = append(problems, stalled(validReason(r.Reason), "%s", r.Message))
	}
	if found := summarize(problems); found != nil && found.Stalled {
		return &Problem{found.Reason, printable(found.Message), true}
	}
	return nil
}
