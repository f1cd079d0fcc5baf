package engine_test

import (
	"context"
	"fmt"
	"hash/fnv"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// network is the world as one pass of a simulated host reaches it: through a
// cache that lags behind all but the writes that the host saw succeed, and by
// requests that fail before or after they take effect.
type network struct {
	*simulation
	// parent is the version that the pass began with.
	parent *object.Object
	// life tells a pass whether its host has crashed since.
	life int
	salt uint64
	// blind says that a list failed.
	blind bool
}

// readFails draws no random number, as a slow machine repeats reads.
func (n *network) readFails(verb string, ref abi.Ref) bool {
	hash := fnv.New32a()
	_, _ = hash.Write(fmt.Append(nil, n.salt, verb, ref))
	return n.faulty && hash.Sum32()%20 == 0
}

func (n *network) Get(_ context.Context, ref abi.Ref) (*object.Object, error) {
	if n.readFails("get", ref) {
		return nil, errDown
	}
	return n.cache[inventory.KeyOf(ref)], nil
}

func (n *network) Confirm(_ context.Context, ref abi.Ref) (*object.Object, error) {
	if n.readFails("confirm", ref) {
		return nil, errDown
	}
	return n.live(ref), nil
}

func (n *network) List(_ context.Context, ref abi.Ref, filter *object.Filter) (objects []*object.Object, _ error) {
	if n.readFails("list", ref) {
		n.blind = true
		return nil, errDown
	}
	for key, o := range n.cache {
		if key.Kind == ref.Kind && o != nil && filter.Matches(o) {
			objects = append(objects, o)
		}
	}
	object.Sort(objects)
	return objects, nil
}

func (n *network) ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	if n.readFails("confirm", ref) {
		return nil, errDown
	}
	return n.World.List(ctx, ref, filter)
}

func (n *network) Apply(ctx context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error) {
	return n.send(ref, func() (*object.Object, error) { return n.World.Apply(ctx, ref, apply) })
}

func (n *network) Patch(ctx context.Context, ref abi.Ref, manager string, patch []byte) (*object.Object, error) {
	return n.send(ref, func() (*object.Object, error) { return n.World.Patch(ctx, ref, manager, patch) })
}

func (n *network) Delete(ctx context.Context, ref abi.Ref, uid, version string) (*object.Object, error) {
	return n.send(ref, func() (*object.Object, error) { return n.World.Delete(ctx, ref, uid, version) })
}

func (n *network) send(ref abi.Ref, request func() (*object.Object, error)) (*object.Object, error) {
	for n.faulty && n.depth < 3 && n.oneIn(2) {
		n.depth++
		n.step() // others get in between two requests
		n.depth--
	}
	if n.life != n.crashes || n.faulty && n.oneIn(15) {
		return nil, errDown
	}
	n.Changes()
	n.writes++
	result, err := request()
	for _, change := range n.Changes() {
		n.log("%s: %s %s", n.parent.Name, change.Verb, change.Ref)
		n.checkChange(change)
	}
	n.checkWorld()
	switch {
	case n.writes == n.crashAt || n.faulty && n.oneIn(40):
		n.log("the host crashes")
		n.crashes++
		n.refreshAll()
		return nil, errDown
	case n.faulty && n.oneIn(6):
		n.log("the reply is lost")
		return nil, errDown
	case err == nil:
		n.refresh(ref)
	}
	return result, err
}

func (s *simulation) refresh(ref abi.Ref) { s.cache[inventory.KeyOf(located(ref))] = s.live(ref) }

func (s *simulation) refreshAll() {
	clear(s.cache)
	for _, o := range s.Objects() {
		s.refresh(o.Ref())
	}
}
