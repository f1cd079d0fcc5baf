package engine_test

import (
	"context"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// lagging has a cache that has not heard of one object, and counts what is put to the server.
type lagging struct {
	*server
	missing   abi.Ref
	refusal   error
	confirmed int
}

func (l *lagging) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if ref == located(l.missing) {
		return nil, nil
	}
	return l.server.Get(ctx, ref)
}

func (l *lagging) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	if ref.Kind == l.missing.Kind {
		return nil, nil
	}
	return l.server.List(ctx, ref, filter)
}

func (l *lagging) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if l.confirmed++; ref.Kind == l.missing.Kind && l.refusal != nil {
		return nil, l.refusal
	}
	return l.server.Confirm(ctx, ref)
}

func (l *lagging) ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	if l.confirmed++; l.refusal != nil {
		return nil, l.refusal
	}
	return l.server.ConfirmList(ctx, ref, filter)
}

func (f *fixture) passThrough(l *lagging) engine.Outcome {
	input := f.Input
	l.server, input.Parent, input.Now, input.Simulated = f.server, f.live(app), f.World.Now, true
	return engine.Prepare(ctx, l, input).Run(ctx, l)
}

func TestAnAbsenceIsConfirmedBeforeAnythingIrreversible(t *testing.T) {
	reason, pools := pool("reason"), abi.List{Ref: abi.Ref{APIVersion: "example.com/v1", Kind: "Pool"}}
	unless := func(do func(*call)) guest {
		return func(c *call) {
			if c.declare(want(a, "1")); c.get(lent).Object != nil && c.get(reason).Object == nil {
				do(c)
			}
		}
	}
	for name, arrange := range map[string]func(*fixture){
		"a prune after a get": func(f *fixture) {
			f.runs(func(c *call) {
				if c.get(reason).Object != nil {
					c.declare(want(a, "1"))
				}
			})
		},
		"a prune after a list": func(f *fixture) {
			f.runs(func(c *call) {
				if len(c.ask(abi.Query{List: &pools}).Objects) > 0 {
					c.declare(want(a, "1"))
				}
			})
		},
		"a prune after a policy's read": func(f *fixture) {
			f.declares()
			f.rules("cleanup", `hold contains "in use" if tenon.get("example.com/v1", "Pool", "team", "reason")`)
		},
		"a delete that the plugin asks for": func(f *fixture) { f.runs(unless(func(c *call) { c.Delete = []abi.Ref{lent} })) },
		"someone's finalizer": func(f *fixture) {
			f.runs(unless(func(c *call) { c.Remove = []abi.Removal{{Ref: lent, Finalizers: []string{"example.com/theirs"}}} }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.put(reason, `{}`)
			f.setFinalizers(lent, "example.com/theirs")
			arrange(f.having(want(a, "1")))

			f.passThrough(&lagging{missing: reason})
			f.equal("changes with a late cache", f.changed(), "")
			f.is(f.passThrough(&lagging{missing: reason, refusal: errDown}), engine.Waiting, "Unconfirmed", errDown.Error())
			f.equal("changes with no answer", f.changed(), "")
			f.delete(reason)
			f.Changes()
			if f.pass(app); f.changed() == "" {
				t.Error("nothing happens once the absence is true")
			}
		})
	}
}

func TestAPassThatDeletesNothingConfirmsNothing(t *testing.T) {
	f, server := setUp(t).having(want(a, "1")), new(lagging)
	f.runs(func(c *call) {
		c.get(lent)
		c.declare(want(a, "2"))
	})
	f.passThrough(server)
	f.holds("a=2")
	f.equal("requests to confirm", server.confirmed, 0)
}

func TestAPluginMayTryVersionsButNotTakeAnUnservedOneForNone(t *testing.T) {
	f, old := setUp(t).having(want(a, "1")), named("example.com/v1beta1", "Pool", "p")
	f.put(pool("p"), `{}`)
	f.fails(engine.ErrVersion, func(_ string, ref abi.Ref) bool { return ref.APIVersion == old.APIVersion })
	reads := func(refs ...abi.Ref) {
		f.runs(func(c *call) {
			for _, ref := range refs {
				if c.get(ref).Object != nil {
					c.declare(want(a, "1"))
					return
				}
			}
		})
	}
	reads(old, pool("p"))
	f.settles(engine.Ready)
	reads(old)
	f.settles(engine.Waiting, "NotServed", old.APIVersion)
	f.holds("a=1 p")
}

func TestACopiedMarkWithAForgedEntryGetsNothingDeleted(t *testing.T) {
	f := setUp(t).having(want(a, "1"), want(b, "1"))
	forged := f.live(app).Annotations[inventoryKey]
	f.having(want(a, "1"))
	f.put(b, string(object.Encode(map[string]any{"metadata": map[string]any{"annotations": f.live(a).Annotations}})))
	f.annotate(app, inventoryKey, forged)
	f.delete(app)
	f.settles(engine.Deleted)
	f.holds("b")
}

func TestTheOrphanAnnotationReleasesAtDeletionOnly(t *testing.T) {
	f := setUp(t).having(want(a, "1"), want(b, "1"))
	f.annotate(app, engine.OrphanKey, "true")
	f.having(want(a, "1"))
	f.delete(app)
	f.settles(engine.Deleted)
	f.holds("a=1")
	f.equal("annotations", len(f.live(a).Annotations), 0)
}

// cacheOfOne has one object as it was, and the rest as it is.
type cacheOfOne struct {
	engine.World
	cached *object.Object
}

func (c cacheOfOne) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if ref.Name == c.cached.Name {
		return c.cached, nil
	}
	return c.World.Get(ctx, ref)
}

func TestObjectThatOnlyTheCacheHasIsNotTakenAsMade(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.settles(engine.Ready)
	world := cacheOfOne{f.server, f.live(a)}
	// As when etcd goes back to before the parent's first pass.
	f.delete(a)
	f.annotate(app, inventoryKey, nil)
	for range 2 {
		input := f.Input
		input.Parent = f.live(app)
		f.equal("state", engine.Prepare(ctx, world, input).Run(ctx, world).State, engine.Waiting)
	}
	f.settles(engine.Ready)
	f.holds("a=1")
}
