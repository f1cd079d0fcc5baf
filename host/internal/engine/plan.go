package engine

import (
	"context"
	"iter"
	"maps"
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
	// releasing is tearingDown with only the marks taken off each object.
	releasing
)

// Plan is all that a pass will do. It does not change once it is gated.
type Plan struct {
	*scope
	known lessons
	mode  mode
	// record is the inventory to store first, with this pass's writes on it.
	record inventory.Inventory
	// recordIsWhole says that the parent's annotation could be read, and lacks no entry. Otherwise even a pass that only reports stores record.
	recordIsWhole bool
	// annotations are further ones to give the parent, whatever the mode. An empty value removes one.
	annotations map[string]string
	// result is nil unless the plugin ran.
	result   *abi.Result
	writes   []write
	requests []request
	removals []removal
	problems []*Problem
	// evidence is all that was read.
	evidence []reading
	// observed holds what the plugin has looked at, so that writing it calls for another pass.
	observed map[inventory.Key]bool
	outcome  Outcome
	turn     *turn
}

// plan compares what is declared with what is on record. Its deletes have yet to pass the gate.
func plan(ctx context.Context, v *view, seen observation) Plan {
	p := Plan{
		scope: v.scope, known: v.lessons, mode: seen.mode, record: seen.record, recordIsWhole: seen.record.Entries != nil && !seen.recalled,
		result: seen.result, writes: seen.writes, requests: seen.requests,
		problems: seen.problems, observed: v.observed, outcome: seen.outcome, turn: v.turn,
	}
	if p.mode != skipping && p.orphans() && control(p.Parent, OrphanKey) == "" {
		p = p.annotating(OrphanKey, "true") // so that the wish outlasts the garbage collector's signal, and this host
	}
	switch {
	case v.blind != nil:
		p = p.withheld(v.blind)
	case p.result != nil && p.mode >= writing:
		p = v.sweeping(ctx, p)
	case p.result != nil && p.mode == skipping:
		p = p.forgetting()
	}
	if p.mode == tearingDown {
		// Nothing can be written to a target that is gone, and nothing there needs it.
		p.writes = slices.DeleteFunc(p.writes, func(w write) bool { return w.gone })
		if p.Kind.Finalizer == "" || summarize(p.problems) != nil || slices.ContainsFunc(p.writes, func(w write) bool { return w.needed || w.problem != nil }) {
			p.mode = p.lowered()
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
	case releasing:
		p.removals = v.release(ctx, p.record)
	}
	return p.sparingRestored(seen.record)
}

// annotating is the plan that also gives an annotation of the parent that value.
func (p Plan) annotating(key, value string) Plan {
	if p.Parent.Annotations[key] != value {
		annotations := map[string]string{key: value}
		maps.Copy(annotations, p.annotations)
		p.annotations = annotations
	}
	return p
}

// withheld is the plan without all that is irreversible.
func (p Plan) withheld(why *Problem) Plan {
	p.mode, p.problems, p.removals = p.lowered(), append(slices.Clip(p.problems), why), nil
	p.requests = slices.DeleteFunc(slices.Clone(p.requests), request.takesAway)
	p.writes, p.annotations = slices.Clone(p.writes), maps.Clone(p.annotations)
	delete(p.annotations, inventory.VanishedPrefix+p.Plugin.Name)
	for i, w := range p.writes {
		if w.irreversible() {
			p.writes[i].problem = why
		}
	}
	return p
}

// outdated is the plan that only asks for another pass.
func (p Plan) outdated() *Plan {
	return &Plan{scope: p.scope, mode: reporting, problems: []*Problem{outdated}, outcome: Outcome{Fuel: p.outcome.Fuel}, turn: p.turn}
}

// lowered is the mode of the plan when it may let go of nothing.
func (p Plan) lowered() mode {
	if p.result == nil {
		return min(p.mode, reporting)
	}
	return min(p.mode, writing)
}

func (p Plan) independent() bool { return p.result != nil && p.result.Independent }

// passesBlockedWaves says that objects are let go of though a later wave is still there.
func (p Plan) passesBlockedWaves() bool {
	return p.mode == releasing || p.mode == pruning && p.independent()
}

// wavesDown yields copies of the removals, from the last wave to the first.
func (p Plan) wavesDown() iter.Seq[[]removal] {
	removals := slices.Clone(p.removals)
	slices.Reverse(removals)
	return runs(removals, func(r removal) int { return r.Wave })
}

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
