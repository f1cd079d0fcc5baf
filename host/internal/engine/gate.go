package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// permit is leave to delete the version of an object that policy saw. Only the gate makes one, and nothing is deleted without.
type permit struct {
	abi.Ref
	uid, version string
}

// gatekeeper asks tenon.cleanup about the deletes of one plan.
type gatekeeper struct {
	*view
	// deleting is how many objects the plan deletes, and total how many the parent has.
	deleting, total int
	outcome         *Outcome
}

// gate asks policy about every delete and request of a draft, before the first is made.
func gate(ctx context.Context, v *view, draft Plan) *Plan {
	p := draft
	p.writes, p.requests, p.removals = slices.Clone(p.writes), slices.Clone(p.requests), slices.Clone(p.removals)
	g := gatekeeper{view: v, total: len(p.record.Entries), outcome: &p.outcome}
	for i, r := range p.requests {
		if p.requests[i].problem = g.mayStrip(ctx, r); r.deletes {
			g.deleting++
		}
	}
	for _, r := range p.removals {
		if r.abandoned {
			p.outcome.tell("Abandoned", r.Ref)
		} else if r.reason != "" {
			g.deleting++
		}
	}

	var obstacles []*Problem
	for i := range p.requests {
		r := &p.requests[i]
		if r.deletes && r.problem == nil {
			r.permit, r.problem = g.mayDelete(ctx, r.Ref, r.live, "requested")
		}
		obstacles = append(obstacles, r.problem)
	}
	for i := range p.removals {
		g.passRemoval(ctx, &p.removals[i])
		obstacles = append(obstacles, p.removals[i].problem)
	}
	for i := range p.writes {
		g.passRecreation(ctx, &p.writes[i])
	}
	// A teardown begins only when it can go all the way.
	if p.mode == tearingDown && summarize(obstacles) != nil {
		p.mode, p.problems, p.requests, p.removals = p.lowered(), slices.Concat(p.problems, obstacles), nil, nil
	}
	p.outcome.Decisions, p.outcome.Findings, p.outcome.Recheck = v.judge.decisions, v.judge.findings, v.judge.objected
	p.evidence = v.evidence
	return &p
}

func (g gatekeeper) mayStrip(ctx context.Context, r request) *Problem {
	if after, changed := stripped(r.live, r.strip); changed {
		question := policy.Apply{Target: policyName(r.Target), Object: forPolicy(after), Existing: forPolicy(r.live)}
		if why := g.judge.note("apply", r.Ref, g.judge.Apply(ctx, question)); why != "" {
			return stalled(ReasonDenied, "editing %s is denied: %s", r.Ref, why)
		}
	}
	return nil
}

// passRemoval also asks about an object that cannot be read, since policy may retain it.
func (g gatekeeper) passRemoval(ctx context.Context, r *removal) {
	if r.reason == "" || r.problem != nil && !r.unknown {
		return
	}
	switch allowed, held := g.mayDelete(ctx, r.Ref, r.live, r.reason); {
	case allowed == nil && held == nil:
		r.problem, r.Retain, r.done = nil, true, !r.mark.Shared
	case !r.unknown:
		r.permit, r.problem = allowed, held
	}
}

func (g gatekeeper) passRecreation(ctx context.Context, w *write) {
	if w.immutable == "" || w.problem != nil {
		return
	}
	g.deleting = 1
	if w.permit, w.problem = g.mayDelete(ctx, w.Ref, w.live, "replaced"); w.permit == nil && w.problem == nil {
		w.problem = stalled(ReasonImmutable, "%s: %s cannot change, and policy retains the object", w.Ref, w.immutable)
	}
}

// mayDelete returns a permit, or why the delete is held, or neither for an object that policy retains.
func (g gatekeeper) mayDelete(ctx context.Context, ref abi.Ref, live *object.Object, reason string) (*permit, *Problem) {
	if err := g.granted(plugin.Delete, ref); err != nil {
		return nil, problemOf(err, ReasonNotGranted)
	}
	if live == nil {
		live = &object.Object{APIVersion: ref.APIVersion, Kind: ref.Kind, Meta: object.Meta{Namespace: ref.Namespace, Name: ref.Name}}
	}
	verdict := g.judge.Cleanup(ctx, policy.Cleanup{
		Target: policyName(ref.Target), Object: forPolicy(live), Reason: reason, Deleting: g.deleting, Total: max(g.deleting, g.total),
		WasHeld: g.Parent.Get(`status.conditions.#(reason=="` + ReasonHeld + `")`).Exists(),
	})
	g.outcome.runAt(verdict.Until)
	if why := g.judge.note("cleanup", ref, verdict); why != "" {
		return nil, stalled(ReasonHeld, "deleting %s is held: %s", ref, why)
	}
	if len(verdict.Retain) > 0 {
		g.outcome.Events = append(g.outcome.Events, Problem{Reason: "Retained", Message: ref.String() + " is left in place: " + strings.Join(verdict.Retain, "; ")})
		return nil, nil
	}
	return &permit{ref, live.UID, live.ResourceVersion}, nil
}
