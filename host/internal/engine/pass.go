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
}

func prepare(ctx context.Context, reader Reader, in Input, known lessons) *Plan {
	v := newView(reader, in, known)
	seen := observe(ctx, v)
	draft := plan(ctx, v, seen)
	return gate(ctx, v, draft)
}

// Run carries the plan out. Only the server can tell that an object must be
// recreated, and that delete is planned like any other, in a further round.
func (p *Plan) Run(ctx context.Context, world World) Outcome {
	e := execute(ctx, world, p)
	if e.parent == nil || len(e.immutable) == 0 {
		return e.conclude(ctx)
	}
	in := p.Input
	in.Parent = e.parent
	maps.Copy(e.immutable, p.known.immutable)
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
