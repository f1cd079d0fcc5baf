package preview

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// inFocus reports whether a parent runs whatever it reads.
func (p *Preview) inFocus(rollout controller.Rollout, ref abi.Ref) bool {
	switch {
	case p.Focus.Name == "" || identityOf(ref) == identityOf(p.Focus):
		return true
	case p.recording != nil:
		return p.recording.holds(rollout.Stable.Name, ref)
	}
	return p.changes[identityOf(ref)] != nil
}

// mayRun spares the plan for one parent the lists of unrelated kinds, which its user may have no right to.
func (p *Preview) mayRun(rollout controller.Rollout, source target.Source) bool {
	switch {
	case p.Focus.Name == "" || source.Kind == p.Focus.Kind:
		return true
	case p.recording != nil:
		return p.recording.plugin != nil && p.recording.plugin.Name == rollout.Stable.Name
	}
	return p.teardown || slices.ContainsFunc(p.order, func(id identity) bool { return id.kind == source.Kind })
}

// witness notes whether a pass reads what the preview has written, which would have a host run it.
type witness struct {
	engine.Reader
	changes  map[identity]*Change
	affected atomic.Bool
}

func (w *witness) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if w.changes[identityOf(ref)] != nil {
		w.affected.Store(true)
	}
	return w.Reader.Get(ctx, ref)
}

func (w *witness) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	for _, change := range w.changes {
		if kindOf(change.Ref) == kindOf(ref) && (ref.Namespace == "" || ref.Namespace == change.Ref.Namespace) && (change.Before == nil || filter.Matches(change.Before)) {
			w.affected.Store(true)
		}
	}
	return w.Reader.List(ctx, ref, filter)
}
