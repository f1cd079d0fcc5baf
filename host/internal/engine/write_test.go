package engine_test

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/sdk/abi"
)

var (
	a, b, c = configMap("a"), configMap("b"), configMap("c")

	always    = abi.Options{}
	once      = abi.Options{Create: abi.CreateOnce}
	never     = abi.Options{Create: abi.CreateNever}
	ifMissing = abi.Options{Create: abi.CreateOnce, Retain: true}
)

func invalid(message string) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "a", field.ErrorList{field.Invalid(field.NewPath("data"), "x", message)})
}

func TestTheInventoryIsStoredBeforeAnythingIsCreated(t *testing.T) {
	f := setUp(t)
	f.declares(want(a, "1"))
	f.fails(errDown, func(verb string, _ abi.Ref) bool { return verb == "patch" })
	f.equal("retry", f.is(f.pass(app), engine.Waiting, "connection refused").Retry, true)
	f.holds("")

	f.hook = nil
	f.settles(engine.Ready)
	f.equal("changes", f.changed(), "create app, update app, create a")
	f.equal("finalizers", f.live(app).Finalizers, []string{finalizer})
	f.equal("owner references", len(f.live(a).OwnerReferences), 0)
}

func TestNothingIsCreatedForAParentThatOnlyACacheStillHas(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.delete(a)
	pass := f.plan(app)
	f.setFinalizers(app)
	f.delete(app)
	f.is(pass.Run(ctx, f.server), engine.Deleted)
	f.holds("")
}

func TestOptionsDecideAnObjectsLife(t *testing.T) {
	for name, test := range map[string]struct {
		options                 abi.Options
		exists                  bool
		declared, changed, left string
	}{
		"always":                 {always, false, "a=1", "a=2", ""},
		"once":                   {once, false, "a=1", "a=1", ""},
		"retain":                 {abi.Options{Retain: true}, false, "a=1", "a=2", "a=2"},
		"if missing":             {ifMissing, false, "a=1", "a=1", "a=1"},
		"if missing, when there": {ifMissing, true, "a", "a", "a"},
		"never":                  {never, true, "a=1", "a=2", "a"},
		"adopt":                  {abi.Options{Adopt: true}, true, "a=1", "a=2", ""},
		"holder by finalizer":    {holder("app", false), false, "a=1", "a=2", ""},
		"holder by label":        {holder("app", true), false, "a=1", "a=2", ""},
	} {
		for _, end := range []engine.State{engine.Ready, engine.Deleted} {
			t.Run(name+"/"+string(end), func(t *testing.T) {
				f := setUp(t)
				if test.exists {
					f.put(a, `{"data":{"theirs":"x"}}`)
				}
				f.having(want(a, "1", test.options)).holds(test.declared)
				f.having(want(a, "2", test.options)).holds(test.changed)
				if f.declares(); end == engine.Deleted {
					f.delete(app)
				}
				f.settles(end)
				f.holds(test.left)
				if test.left == "a" {
					f.equal("what is left", fmt.Sprint(f.live(a).Get("data").Raw, f.live(a).Annotations), `{"theirs":"x"}map[]`)
				}
			})
		}
	}
}

func TestAChangeOfOptionsLosesNothing(t *testing.T) {
	t.Run("create once keeps the fields", func(t *testing.T) {
		setUp(t).having(want(a, "1")).having(want(a, "2", once)).holds("a=1")
	})
	t.Run("if missing is never deleted", func(t *testing.T) {
		f := setUp(t).having(want(a, "1", once)).having(want(a, "1", ifMissing))
		f.delete(app)
		f.settles(engine.Deleted)
		f.holds("a=1")
	})
}

func TestCreateNeverWaitsForTheObject(t *testing.T) {
	f := setUp(t)
	f.declares(want(a, "1", never))
	f.settles(engine.Waiting, "team/a does not exist")
	f.holds("")
}

func TestAPluginSetsFieldsOnItsParent(t *testing.T) {
	own := abi.Write{Ref: app, Object: []byte(`{"metadata":{"labels":{"l":"1"},"finalizers":["example.org/x"]}}`), Options: never}
	f := setUp(t).having(own)
	f.equal("metadata", fmt.Sprint(f.live(app).Labels, f.live(app).Finalizers), "map[l:1] [tenon.dev/demo example.org/x]")
	f.having()
	f.equal("metadata", fmt.Sprint(f.live(app).Labels, f.live(app).Finalizers), "map[] [tenon.dev/demo]")
	f.having(own).delete(app)
	f.settles(engine.Deleted)
	f.equal("gone", f.live(app) == nil, true)
}

func TestDriftIsRepairedAndOthersFieldsStay(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.put(a, `{"data":{"theirs":"x"}}`)
	f.Changes()
	f.settles(engine.Ready)
	f.equal("changes", f.changed(), "")

	f.put(a, `{"data":{"k":"edited"}}`)
	f.Contested = true
	f.settles(engine.Waiting, "Contested", "data")
	f.holds("a=edited")
	f.Contested = false
	f.equal("repaired", f.pass(app).Repaired, true)
	f.equal("data", f.live(a).Get("data").Raw, `{"k":"1","theirs":"x"}`)

	f.delete(a)
	f.settles(engine.Ready)
	f.holds("a=1")
}

func TestAnObjectThatIsNotOursIsAConflict(t *testing.T) {
	f := setUp(t)
	f.put(a, `{"data":{"k":"theirs"},"metadata":{"finalizers":["example.com/old","other.org/x"],"ownerReferences":[{"uid":"1","controller":true}]}}`)
	f.declares(want(a, "1"))
	f.settles(engine.Failed, "Conflict", engine.AdoptKey)
	f.holds("a=theirs")

	f.annotate(app, engine.AdoptKey, "true")
	f.equal("events", f.is(f.pass(app), engine.Ready).Events[0].Message, "Adopted ConfigMap team/a")
	f.holds("a=1")
	f.equal("the former operator's hold", fmt.Sprint(f.live(a).Finalizers, f.live(a).OwnerReferences), "[other.org/x] []")
}

func TestOfTwoParentsTheFirstKeepsTheChild(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	second := appRef("second")
	f.put(second, `{}`)
	f.declares(want(a, "2", abi.Options{Adopt: true}), want(b, "2"))
	f.is(f.settle(second), engine.Failed, "Conflict", "App.example.com team/app")
	f.delete(second)
	f.is(f.settle(second), engine.Deleted)
	f.holds("a=1")
}

func TestARecreatedParentGetsItsObjectsBack(t *testing.T) {
	f := setUp(t).having(want(a, "1", abi.Options{Retain: true}))
	uid := f.live(a).UID
	f.delete(app)
	f.settles(engine.Deleted)
	f.put(app, `{}`)
	f.having(want(a, "2")).holds("a=2")
	f.equal("UID", f.live(a).UID, uid)
}

func TestOnlyAnImmutableFieldRecreatesAndOnlyOnRequest(t *testing.T) {
	recreate, held := abi.Options{Recreate: true}, holder("app", false)
	held.Recreate = true
	for name, test := range map[string]struct {
		options        abi.Options
		refusal, rules string
		said, world    string
	}{
		"asked":         {recreate, "field is immutable", "", "", "a=2"},
		"not asked":     {always, "field is immutable", "", "Immutable: ConfigMap team/a: data cannot change", "a=1"},
		"another fault": {recreate, "too long", "", "WriteFailed", "a=1"},
		"policy holds":  {recreate, "field is immutable", `hold contains "no" if input.reason == "replaced"`, "Held", "a=1"},
		"with holders":  {held, "field is immutable", "", "Immutable", "a=1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t).having(want(a, "1", test.options))
			if test.rules != "" {
				f.rules("cleanup", test.rules)
			}
			f.fails(invalid(test.refusal), func(verb string, ref abi.Ref) bool { return verb == "apply" && ref.Name == "a" && f.live(a) != nil })
			f.declares(want(a, "2", test.options))
			if f.pass(app); test.said == "" {
				f.settles(engine.Ready)
			} else {
				f.is(f.pass(app), engine.Failed, test.said)
			}
			f.holds(test.world)
		})
	}
}

func TestWavesGoUpInOrderAndComeDownInReverse(t *testing.T) {
	f := setUp(t)
	f.Changes()
	f.declares(wave(2, want(a, "1")), wave(0, want(b, "1")), wave(1, want(c, "1")))
	f.settles(engine.Ready)
	f.equal("up", f.changed(), "update app, create b, create c, create a")

	f.setFinalizers(c, "example.org/slow")
	f.delete(app)
	f.settles(engine.Waiting, "Deleting", "team/c", "example.org/slow")
	f.holds("b=1 c=1")
	f.setFinalizers(c)
	f.settles(engine.Deleted)
	f.holds("")
}

func TestATeardownDoesNotWaitForABackgroundObject(t *testing.T) {
	f := setUp(t).having(want(a, "1"), wave(1, want(b, "1", abi.Options{Background: true})))
	f.setFinalizers(b, "example.org/slow")
	f.delete(app)
	f.settles(engine.Deleted)
	f.holds("b=1")
	f.equal("deleting", f.live(b).Deleting(), true)
}

func TestAnAwaitedObjectIsReadyOnlyAsDeclared(t *testing.T) {
	f := setUp(t)
	job, version := named("batch/v1", "Job", "job"), "1"
	f.runs(func(c *call) {
		if c.await(want(job, version)) {
			c.declare(wave(1, want(a, version)))
		}
	})
	f.equal("again", f.is(f.pass(app), engine.Waiting, "being created").Again, true)
	f.put(job, `{"status":{"startTime":"2026-01-01T00:00:00Z"}}`)
	f.settles(engine.Waiting, "not complete")
	f.holds("job=1")
	f.put(job, `{"status":{"conditions":[{"type":"Complete","status":"True"}]}}`)
	f.settles(engine.Ready)

	version = "2"
	f.is(f.pass(app), engine.Waiting, "being updated")
	f.holds("a=1 job=2")
}

func TestAFailedWriteStopsWhatFollowsUnlessTheResultIsIndependent(t *testing.T) {
	for independent, world := range map[bool]string{false: "c=1", true: "b=1"} {
		for _, cause := range []string{"WriteFailed", "Conflict"} {
			f := setUp(t).having(want(c, "1"))
			f.fails(invalid("too long"), func(verb string, ref abi.Ref) bool { return verb == "apply" && ref.Name == "a" })
			if cause == "Conflict" {
				f.put(a, `{}`)
			}
			f.runs(func(c *call) {
				c.Independent = independent
				c.declare(want(a, "1"), wave(1, want(b, "1")))
			})
			if f.is(f.pass(app), engine.Failed, cause); cause == "Conflict" {
				f.delete(a)
			}
			f.holds(world)
		}
	}
}

func TestIntegersStayExact(t *testing.T) {
	const numbers = `{"big":9007199254740993,"round":10485760}`
	f := setUp(t)
	f.put(app, `{"spec":`+numbers+`}`)
	f.rules("apply", `deny contains "rounded" if input.object.spec.big != 9007199254740993`)
	f.runs(func(c *call) {
		c.Status = []byte(c.parent.Get("spec").Raw)
		c.declare(abi.Write{Ref: a, Object: []byte(`{"spec":` + string(c.Status) + `}`)})
	})
	f.settles(engine.Ready)
	f.equal("spec", f.live(a).Get("spec").Raw, numbers)
	f.equal("status", f.live(app).Get("status.big").Raw, "9007199254740993")
}

func many(n int) (writes []abi.Write) {
	for i := range n {
		writes = append(writes, want(configMap(fmt.Sprintf("item-%d", i)), "1"))
	}
	return writes
}

func TestOneInventoryHoldsThousandsOfObjects(t *testing.T) {
	t.Parallel()
	f := setUp(t).having(many(3000)...)
	stored := f.live(app).Annotations[inventoryKey]
	f.equal("small", strings.HasPrefix(stored, "gzip:") && len(stored) < 32<<10, true)
	f.having(many(1500)...)
	f.equal("objects", len(f.Objects()), 1501)
	f.delete(app)
	f.settles(engine.Deleted)
	f.holds("")
}

func TestAResultThatTheInventoryCannotHoldCreatesNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.declares(many(inventory.MaxEntries + 1)...)
	f.is(f.pass(app), engine.Failed, "the limit is 10000")
	f.holds("")
}

func TestEntryThatIsRecalledAndThenPrunedIsForgotten(t *testing.T) {
	f := setUp(t).having(want(a, "1"), want(b, "2"))
	earlier := f.pass(app).Memory
	f.having(want(a, "1"))

	// The reply to the write that dropped b was lost, so the host remembers it.
	f.Memory = earlier
	f.Memory = f.pass(app).Memory
	f.Changes()
	f.pass(app)
	f.equal("changes", f.changed(), "")
}
