package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/sdk/abi"
)

// Prepare takes the steps that only read: observe, plan and gate. Run or Discard must follow.
func Prepare(ctx context.Context, reader Reader, in Input) *Plan {
	return prepare(ctx, reader, in, lessons{})
}

// lessons are what one round of a pass leaves to the next.
type lessons struct {
	// immutable holds the writes that the server has refused, and that may recreate their object.
	immutable map[inventory.Key]immutable
	// confirmed takes the place of the cache, so that a pass gets on though what it reads keeps changing.
	confirmed answers
	changes   int
}

func prepare(ctx context.Context, reader Reader, in Input, known lessons) *Plan {
	v := newView(reader, in, known)
	seen := observe(ctx, v)
	draft := plan(ctx, v, seen)
	return gate(ctx, v, draft)
}

// maxChanges is how often a pass plans again for what it has read, before it leaves that to the next.
const maxChanges = 3

// Run confirms the plan and executes it. It plans again when the server knows
// better: if what was read has changed, or if an object has to be recreated.
func (p *Plan) Run(ctx context.Context, world World) Outcome {
	defer p.Discard() // a panic must not keep the turn to place
	known := p.known
	confirmed, answers := confirm(ctx, world, p)
	if confirmed == nil && known.changes < maxChanges {
		p.Discard()
		known.confirmed, known.changes = answers, known.changes+1
		return prepare(ctx, world, p.Input, known).Run(ctx, world)
	} else if confirmed == nil {
		confirmed = p.outdated()
	}
	e := execute(ctx, world, confirmed)
	if e.parent == nil || len(e.immutable) == 0 {
		return e.conclude(ctx)
	}
	in := p.Input
	in.Parent, in.Memory = e.parent, e.memory()
	maps.Copy(e.immutable, known.immutable)
	return prepare(ctx, world, in, lessons{immutable: e.immutable}).Run(ctx, world).after(e.outcome)
}

// Discard gives up a plan that will not be run.
func (p *Plan) Discard() { p.turn.end() }

// after adds what an earlier round did.
func (o Outcome) after(earlier Outcome) Outcome {
	o.Events = append(slices.DeleteFunc(earlier.Events, func(event Problem) bool { return slices.Contains(o.Events, event) }), o.Events...)
	o.Again, o.Repaired, o.Fuel = o.Again || earlier.Again, o.Repaired || earlier.Repaired, o.Fuel+earlier.Fuel
	return o
}

// tell adds an object to the Event with that reason.
func (o *Outcome) tell(reason string, ref abi.Ref) {
	for i, event := range o.Events {
		if event.Reason == reason {
			o.Events[i].Message += ", " + ref.String()
			return
		}
	}
	o.Events = append(o.Events, Problem{Reason: reason, Message: reason + " " + ref.String()})
}

// runAt asks for a pass at that time, unless it is zero.
func (o *Outcome) runAt(t time.Time) {
	if !t.IsZero() && (o.RunAt.IsZero() || t.Before(o.RunAt)) {
		o.RunAt = t
	}
}
