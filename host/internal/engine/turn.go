package engine

import (
	"context"
	"sync"

	"github.com/tenon/tenon/host/internal/plugin"
)

// Turns lets one pass at a time place on each kind.
type Turns struct{ locks sync.Map }

func (t *Turns) of(kind plugin.GroupKind) chan struct{} {
	lock, _ := t.locks.LoadOrStore(kind, make(chan struct{}, 1))
	return lock.(chan struct{})
}

// turn is a pass's hold on its turn to place, if it has one.
type turn struct{ lock chan struct{} }

func (t *turn) end() {
	if t.lock != nil {
		<-t.lock
		t.lock = nil
	}
}

// takeTurn makes this the one pass that places. A plugin's kinds share the turn
// of its first, so that two passes cannot each hold what the other needs.
func (o *observer) takeTurn() error {
	if o.Turns == nil || o.turn.lock != nil {
		return nil
	}
	clear(o.confirmed) // they lack what others have placed since
	lock := o.Turns.of(o.Plugin.Places[0])
	select {
	case lock <- struct{}{}:
		o.turn.lock = lock
		return nil
	default:
	}
	return interruption(func(ctx context.Context) error {
		select {
		case lock <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		// The passes that went first have outdated what was read.
		o.turn.lock = lock
		clear(o.seen)
		clear(o.decided)
		clear(o.slow)
		return nil
	})
}
