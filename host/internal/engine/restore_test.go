package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// restore gives the parent a new UID, and keeps its annotations and finalizers.
func (f *fixture) restore() {
	saved := f.live(app)
	f.setFinalizers(app)
	f.delete(app)
	f.put(app, string(object.Encode(map[string]any{"metadata": map[string]any{"annotations": saved.Annotations, "finalizers": saved.Finalizers}})))
}

func TestARestoredParentPrunesNothingUntilItIsToldThatTheRestoreIsComplete(t *testing.T) {
	f := setUp(t).having(want(a, "1"), want(b, "1"))
	f.RestoreWait = time.Hour
	f.restore()
	f.declares(want(a, "2"))
	f.World.Now = start.Add(48 * time.Hour)
	f.settles(engine.Waiting, "Restoring", "ConfigMap team/b", engine.RestoredKey)
	f.holds("a=2 b=1")

	f.annotate(app, engine.RestoredKey, "true")
	f.settles(engine.Waiting, "Restoring")
	f.annotate(app, engine.RestoredKey, f.live(app).UID)
	f.settles(engine.Ready)
	f.holds("a=2")
}

func TestARestoredParentThatHasFoundEverythingPrunesAgain(t *testing.T) {
	f := setUp(t).having(want(a, "1"), want(b, "1"))
	f.restore()
	f.having(want(a, "1"), want(b, "1")).having(want(a, "1"))
	f.holds("a=1")
}

func TestAParentRestoredBeforeItsInputForgetsAndDeletesNothing(t *testing.T) {
	f, input, kept := setUp(t), pool("input"), configMap("c")
	f.RestoreWait = time.Hour
	f.put(input, `{}`)
	f.put(lent, `{}`)
	f.runs(func(c *call) {
		if c.get(lent); c.get(input).Object != nil {
			c.declare(want(kept, "1", once))
		} else {
			c.Delete = []abi.Ref{lent}
		}
	})
	f.settles(engine.Ready)
	f.delete(input)
	f.delete(kept)
	f.restore()
	f.settles(engine.Waiting, "Restoring", "waits for ConfigMap team/c", "leaves ConfigMap team/lent")
	f.put(input, `{}`)
	f.settles(engine.Waiting, "Restoring", "waits for ConfigMap team/c")
	f.holds("input lent")

	f.World.Now = start.Add(time.Hour)
	f.settles(engine.Ready)
	f.holds("c=1 input lent")
}

func TestARestoreIsNoticedOnARecordOfTheFirstRelease(t *testing.T) {
	saved := start.Format(time.RFC3339)
	for name, managers := range map[string][]object.Manager{
		"with new field managers":   {{Name: "velero", Time: saved}},
		"with the saved ones again": {{Name: "tenon/other", Time: saved}, {Name: "tenon/demo/parent", Time: saved}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t).having(want(a, "1"), want(b, "1"))
			f.annotate(app, inventoryKey, strings.Replace(f.live(app).Annotations[inventoryKey], `"uid":"`+f.live(app).UID+`",`, "", 1))
			f.World.Now = start.Add(24 * time.Hour)
			f.restore()
			f.declares(want(a, "1"))
			input, parent := f.Input, *f.live(app)
			parent.ManagedFields = managers
			input.Parent, input.Now, input.RestoreWait = &parent, start.Add(48*time.Hour), time.Hour
			f.is(engine.Prepare(ctx, f.server, input).Run(ctx, f.server), engine.Waiting, "Restoring")
			f.holds("a=1 b=1")
		})
	}
}

// sweeps makes Pools the parents, and has each ask to be rid of all its claims.
func (f *fixture) sweeps() {
	f.RestoreWait, f.Kind.Kind, f.Kind.Finalizer, f.Kind.Finalize = time.Hour, "Pool", "", true
	f.runs(func(c *call) { c.Remove = []abi.Removal{{Ref: pool(c.parent.Name), Finalizers: c.parent.Finalizers}} })
}

func TestEachVanishedClaimHasAWaitOfItsOwn(t *testing.T) {
	f, p := setUp(t), pool("p")
	f.sweeps()
	after := func(wait time.Duration, want ...string) {
		t.Helper()
		f.World.Now = start.Add(wait)
		f.settle(p)
		f.equal("claims", f.live(p).Finalizers, want)
	}
	f.setFinalizers(p, claimPrefix+"first")
	after(0, claimPrefix+"first")
	f.setFinalizers(p, claimPrefix+"first", claimPrefix+"second")
	after(50*time.Minute, claimPrefix+"first", claimPrefix+"second")
	after(time.Hour, claimPrefix+"second")
	after(110 * time.Minute)
	f.equal("the note", f.live(p).Annotations[inventory.VanishedPrefix+"demo"], "")
}

func TestAnOrphanedClaimStaysUntilItsObjectIsDeleted(t *testing.T) {
	f, p, other := setUp(t), pool("p"), appRef("other")
	f.put(other, `{}`)
	f.runs(func(c *call) { c.declare(want(p, "1", holder(c.parent.Name, false))) })
	f.annotate(app, engine.OrphanKey, "true")
	for _, step := range []func(abi.Ref){func(abi.Ref) {}, f.delete} {
		for _, parent := range []abi.Ref{app, other} {
			step(parent)
			f.settle(parent)
		}
	}
	f.sweeps()
	for range 2 {
		f.settle(p)
		f.World.Now = f.World.Now.Add(time.Hour)
	}
	f.equal("claims", f.live(p).Finalizers, []string{claimPrefix + "app"})

	f.delete(p)
	f.is(f.settle(p), engine.Waiting, "Vanished")
	f.World.Now = f.World.Now.Add(time.Hour)
	f.settle(p)
	f.holds("")
}

func TestAPassThatCannotSeeTakesNoClaimOff(t *testing.T) {
	f, p, other := setUp(t), pool("p"), appRef("other")
	f.put(other, `{}`)
	f.declares(want(p, "1", holder("other", true)))
	f.settle(other)
	f.runs(func(c *call) {
		if c.get(p); c.get(on(edge, a)).Object == nil {
			c.Remove = []abi.Removal{{Ref: p, Labels: []string{claimPrefix + "other"}}}
		}
	})
	f.cutOff(edge)
	f.settles(engine.Waiting, "Unreachable")
	f.equal("claims", len(f.live(p).Labels), 1)
}
