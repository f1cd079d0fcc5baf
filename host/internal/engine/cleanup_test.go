package engine_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// forge adds entries to app's inventory, as anyone who may edit app can.
func (f *fixture) forge(entries ...inventory.Entry) {
	record := f.record(app)
	for i, entry := range entries {
		record.Entries[inventory.Key{Name: fmt.Sprint(i)}] = entry
	}
	value, err := record.Encode()
	f.ok(err)
	f.annotate(app, inventoryKey, value)
}

func TestOnlyACompleteResultPrunes(t *testing.T) {
	for name, test := range map[string]struct {
		guest           guest
		state           engine.State
		world, recorded string
	}{
		"complete":       {func(*call) {}, engine.Ready, "b=1", "[b]"},
		"but unready":    {func(c *call) { c.Reason = "Slow" }, engine.Waiting, "b=1", "[b]"},
		"with errors":    {func(c *call) { c.Message, c.Errored = "bad", true }, engine.Failed, "b=1", "[b]"},
		"and keeping":    {func(c *call) { c.Keep = []abi.Ref{in("", a)} }, engine.Ready, "a=1 b=1", "[a b]"},
		"and retaining":  {func(c *call) { c.Retain = []abi.Ref{a} }, engine.Ready, "a=1 b=1", "[b]"},
		"waiting":        {func(c *call) { c.Outcome = abi.Waiting }, engine.Waiting, "a=1 b=1", "[a b]"},
		"failed":         {func(c *call) { c.Outcome = abi.Failed }, engine.Failed, "a=1", "[a]"},
		"skipped":        {func(c *call) { c.Outcome = abi.Skipped }, engine.Skipped, "a=1", "[a]"},
		"trapped":        {func(c *call) { c.must(errors.New("unreachable")) }, engine.Failed, "a=1", "[a]"},
		"a read ignored": {func(c *call) { c.get(on(edge, a)) }, engine.Waiting, "a=1 b=1", "[a b]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t).having(want(a, "1"))
			f.cutOff(edge)
			f.runs(func(c *call) { c.declare(want(b, "1")); test.guest(c) })
			f.equal("retry", f.settles(test.state).Retry, name == "a read ignored")
			f.holds(test.world)
			f.equal("inventory", f.recorded(), test.recorded)
		})
	}
}

func TestADeclaredObjectIsNotPrunedWhileItsVersionIsNotServed(t *testing.T) {
	f := setUp(t).having(want(in("", pool("p")), "1"))
	f.fails(engine.ErrNotServed, func(_ string, ref abi.Ref) bool { return ref.APIVersion == "example.com/v2" })
	f.runs(func(c *call) {
		c.Independent = true
		c.declare(want(in("", named("example.com/v2", "Pool", "p")), "2"))
	})
	f.settles(engine.Waiting, "install its CRD")
	f.holds("p=1")
}

func TestPruningNeedsAnEntryAMarkAndTheUID(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.put(b, `{"metadata":{"annotations":`+string(object.Encode(f.live(a).Annotations))+`}}`)
	f.declares()
	pass := f.plan(app)
	f.delete(a)
	f.put(a, `{"data":{"k":"theirs"}}`)
	pass.Run(ctx, f.server)
	f.settles(engine.Ready)
	f.holds("a=theirs b")
	f.equal("inventory", f.recorded(), "[]")
}

func TestAnObjectThatMovesToAnotherGroupIsNotPruned(t *testing.T) {
	old, moved := named("extensions/v1beta1", "Ingress", "web"), named("networking.k8s.io/v1", "Ingress", "web")
	for _, keep := range []bool{false, true} {
		f := setUp(t)
		f.hook = func(_ string, ref *abi.Ref) error {
			if ref.Kind == "Ingress" {
				ref.APIVersion = moved.APIVersion
			}
			return nil
		}
		uid := f.having(want(old, "1")).live(moved).UID
		if f.declares(want(moved, "2")); keep {
			f.runs(func(c *call) { c.declare(want(moved, "2")); c.Outcome = abi.Waiting })
			f.settles(engine.Waiting)
			f.runs(func(c *call) { c.Keep = []abi.Ref{moved} })
		}
		f.settles(engine.Ready)
		f.holds("web=2")
		f.equal("UID", f.live(moved).UID, uid)
		f.equal("inventory", f.record(app).Sorted(), []inventory.Entry{{Ref: moved}})
	}
}

func TestAForgedInventoryGainsNothing(t *testing.T) {
	f := setUp(t)
	second, elsewhere := appRef("second"), abi.Target{Host: true, Server: "https://elsewhere.invalid"}
	f.put(second, `{}`)
	f.declares(want(b, "second's"))
	f.settle(second)
	f.put(c, `{}`)
	kept, retained, pruned := configMap("kept"), configMap("retained"), configMap("pruned")
	f.having(want(kept, "1"), want(retained, "1", abi.Options{Retain: true}), want(pruned, "1"))

	f.hook = func(verb string, ref *abi.Ref) error {
		if ref.Target.Server != "" {
			t.Errorf("%s went to %s with the host's credentials", verb, ref.Target.Server)
		}
		return nil
	}
	f.runs(func(c *call) { c.Keep = []abi.Ref{kept} })
	f.forge(inventory.Entry{Ref: b}, inventory.Entry{Ref: c}, inventory.Entry{Ref: retained},
		inventory.Entry{Ref: on(home, kept)}, inventory.Entry{Ref: on(elsewhere, pruned), Wave: 1})
	f.settles(engine.Ready)
	f.holds("b=second's c kept=1 retained=1")

	f.forge(inventory.Entry{Ref: on(abi.Target{Connection: "edge", Server: elsewhere.Server}, a)})
	f.settles(engine.Failed, "another server")
	f.forge(inventory.Entry{Ref: on(abi.Target{Secret: abi.Kubeconfig{Namespace: "other", Name: "admin"}}, a)})
	f.settles(engine.Failed, "may not use the kubeconfig")
}

func TestADamagedInventoryStopsTheParent(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.annotate(app, inventoryKey, "{")
	f.declares(want(b, "1"))
	f.settles(engine.Failed, "BadInventory", inventoryKey)
	f.holds("a=1")
}

func TestAPluginDeletesAndEditsWhatItRead(t *testing.T) {
	f := setUp(t)
	f.put(a, `{}`)
	f.put(b, `{"metadata":{"finalizers":["x/1","x/2"],"labels":{"l":"1"},"annotations":{"n":"1"}}}`)
	f.annotate(app, "operation", "now")
	f.runs(func(c *call) {
		c.get(a)
		c.ask(abi.Query{List: &abi.List{Ref: b}})
		c.Delete = []abi.Ref{a}
		c.Remove = []abi.Removal{
			{Ref: b, Finalizers: []string{"x/1"}, Labels: []string{"l"}, Annotations: []string{"n"}},
			{Ref: app, Annotations: []string{"operation"}},
		}
	})
	f.before("delete", func() { f.put(a, `{"data":{"k":"unread"}}`) })
	f.pass(app)
	f.holds("a=unread b")

	f.settles(engine.Ready)
	f.holds("b")
	live := f.live(b)
	f.equal("metadata", fmt.Sprint(live.Finalizers, live.Labels, live.Annotations, f.live(app).Annotations), "[x/2] map[] map[] map[]")
}

func TestTheFinalizeStepRunsFirstAndOnce(t *testing.T) {
	f := setUp(t)
	f.Kind.Finalize = true
	f.having(want(a, "1"), want(b, "1"), wave(1, want(c, "1")))
	f.put(configMap("foreign"), `{}`)
	f.setFinalizers(c, "example.org/slow")
	job := named("batch/v1", "Job", "backup")
	f.runs(func(c *call) {
		if c.request.Finalize && c.await(wave(2, want(job, "1"))) {
			c.get(configMap("foreign"))
			c.Delete, c.Retain = []abi.Ref{configMap("foreign")}, []abi.Ref{a}
		}
	})
	f.delete(app)
	f.settles(engine.Waiting, "not complete")
	f.holds("a=1 b=1 backup=1 c=1 foreign")

	f.put(job, `{"status":{"conditions":[{"type":"Complete","status":"True"}]}}`)
	f.settles(engine.Waiting, "example.org/slow")
	f.holds("a=1 b=1 c=1")
	f.setFinalizers(c)
	f.settles(engine.Deleted)
	f.holds("a=1")
}

func TestAnUnloadedPlugin(t *testing.T) {
	for _, finalize := range []bool{false, true} {
		f := setUp(t)
		f.Kind.Finalize = finalize
		f.having(want(a, "1")).Plugin.Guest = nil
		f.settles(engine.Skipped)
		f.equal("changes", f.changed(), "")
		if f.delete(app); finalize {
			f.settles(engine.Failed, "PluginUnloaded", "tenon release")
			f.holds("a=1")
		} else {
			f.settles(engine.Deleted)
			f.holds("")
		}
	}
}

func TestARenamedFinalizerIsNotLeftOnTheParent(t *testing.T) {
	f := setUp(t).having(want(a, "1"), wave(1, want(b, "1")))
	f.Kind.Finalizer = "example.com/second"
	f.settles(engine.Ready)
	f.equal("finalizers", f.live(app).Finalizers, "[example.com/second]")

	f.setFinalizers(a, "example.org/slow")
	f.delete(app)
	f.Kind.Finalizer = "example.com/third"
	f.settles(engine.Waiting)
	f.setFinalizers(a)
	f.settles(engine.Deleted)
	f.equal("gone", f.live(app) == nil, true)
}

func TestAPausedParentIsLeftAlone(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.annotate(app, engine.PausedKey, "true")
	f.declares(want(b, "1"))
	f.settles(engine.Skipped)
	f.equal("conditions", f.condition("Paused", "status")+f.condition("Ready", "status"), "TrueTrue")
	f.holds("a=1")

	f.annotate(app, engine.PausedKey, "False")
	f.settles(engine.Ready)
	f.equal("paused", f.condition("Paused", "status"), "")
	f.annotate(app, engine.PausedKey, "")
	f.delete(app)
	f.settles(engine.Skipped)
	f.holds("b=1")
}

func TestAnUnreachableTargetHoldsTheTeardownUntilItIsAbandoned(t *testing.T) {
	f := setUp(t).having(want(on(edge, a), "1"), wave(1, want(b, "1")))
	f.cutOff(edge)
	f.delete(app)
	f.equal("retry", f.settles(engine.Waiting, "Unreachable", engine.AbandonKey+": connection:edge").Retry, true)
	f.annotate(app, engine.AbandonKey, "connection:other")
	f.settles(engine.Waiting, "Unreachable")
	f.holds("a=1 b=1")

	f.annotate(app, engine.AbandonKey, "connection:edge")
	f.equal("event", f.settles(engine.Deleted).Events[0].Message, "Abandoned ConfigMap team/a on connection:edge")
	f.holds("a=1")
}

func TestAFinalizeStepDoesNotWaitToWriteToAnAbandonedTarget(t *testing.T) {
	f := setUp(t)
	f.Kind.Finalize = true
	f.having(want(on(edge, a), "1")).cutOff(edge)
	f.annotate(app, engine.AbandonKey, "true")
	f.delete(app)
	f.settles(engine.Deleted)
}

func TestATargetIsGoneOnlyWithItsAnchor(t *testing.T) {
	for _, replaced := range []bool{false, true} {
		f := setUp(t)
		anchor, target := pool("anchor"), edge
		f.put(anchor, `{}`)
		target.Anchor = abi.Anchor{APIVersion: anchor.APIVersion, Kind: anchor.Kind, Namespace: "team", Name: "anchor", UID: f.live(anchor).UID}
		f.having(want(on(target, a), "1")).cutOff(edge)
		f.delete(app)
		f.settles(engine.Waiting, "Unreachable")
		if f.delete(anchor); replaced {
			f.put(anchor, `{}`)
		}
		f.settles(engine.Deleted)
	}
}

func TestAKindThatIsNoLongerServedCountsAsDeleted(t *testing.T) {
	f := setUp(t).having(want(pool("p"), "1"))
	f.fails(engine.ErrNotServed, func(_ string, ref abi.Ref) bool { return ref.Kind == "Pool" })
	f.delete(app)
	f.settles(engine.Deleted)
}

func TestATeardownOutlivesTheWayToATarget(t *testing.T) {
	f := setUp(t).having(want(a, "kubeconfig"), wave(1, want(on(edge, b), "1")))
	// The host stops as soon as it has deleted what the target is reached by.
	f.fails(errDown, func(string, abi.Ref) bool { return f.live(a) == nil })
	f.delete(app)
	f.pass(app)
	f.cutOff(edge)
	f.settles(engine.Deleted)
	f.holds("")
}
