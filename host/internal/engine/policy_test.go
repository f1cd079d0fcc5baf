package engine_test

import (
	"fmt"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

func TestAHoldLeavesTheParentWhole(t *testing.T) {
	f := setUp(t).having(want(a, "1"), wave(1, want(b, "1")))
	f.rules("cleanup", `hold contains sprintf("%s, %d of %d", [input.reason, input.deleting, input.total]) if {
	input.object.metadata.name == "a"
	input.now < "2027"
}`)
	f.delete(app)
	f.equal("recheck", f.settles(engine.Failed, "Held", "parentDeleted, 2 of 2", "rules.rego:2").Recheck, true)
	f.holds("a=1 b=1")
	f.World.Now = start.AddDate(1, 0, 0)
	f.settles(engine.Deleted)
	f.holds("")
}

func TestEveryDeleteHasACleanupDecision(t *testing.T) {
	for _, verdict := range []string{"hold", "retain"} {
		f := setUp(t).having(want(a, "1"), want(b, "1", holder("app", false)))
		f.put(c, `{}`)
		f.rules("cleanup", verdict+` contains input.reason`)
		f.runs(func(call *call) { call.get(c); call.Delete = []abi.Ref{c} })
		var findings []string
		for _, finding := range f.pass(app).Findings {
			findings = append(findings, fmt.Sprintf("%s %s %.6s", finding.Verdict, finding.Ref.Name, finding.Message))
		}
		f.equal("findings", findings, fmt.Sprintf("[%s c reques %[1]s a pruned %[1]s b releas]", verdict))
		f.holds("a=1 b=1 c")
		f.equal("inventory and claims", fmt.Sprint(f.recorded(), len(holders(f.live(b)))), map[string]string{"hold": "[a b] 1", "retain": "[] 0"}[verdict])
	}
}

func TestAFailingRuleHolds(t *testing.T) {
	f := setUp(t).having(want(a, "1"))
	f.rules("cleanup", `hold contains "x" if 1 / (input.total - 1) > 0`)
	f.declares()
	f.settles(engine.Failed, "Held", "divide by zero")
	f.holds("a=1")
}

func TestApplyPolicyStopsAWaveAndThePruning(t *testing.T) {
	f := setUp(t).having(want(a, "1"), want(c, "1"))
	f.rules("apply", `deny contains "frozen" if { input.existing.data.k == "1"; input.object.metadata.name == "a" }`)
	f.Audit = true
	f.equal("standing violations", len(f.settles(engine.Ready).Findings), 1)
	f.Audit = false

	f.declares(want(a, "2"), want(b, "1"))
	f.settles(engine.Failed, "Denied", "frozen")
	f.holds("a=1 c=1")
	f.equal("stalled", f.condition("Stalled", "reason"), "Denied")
}

func TestAccessPolicyGuardsTargetsAndReadsOutsideTheNamespace(t *testing.T) {
	f := setUp(t)
	f.rules("access", `deny contains "closed"`)
	f.put(a, `{}`)
	f.put(in("other", b), `{}`)
	var answers []string
	f.runs(func(c *call) {
		answers = nil
		for _, answer := range []abi.Answer{c.get(a), c.get(in("other", b)), c.ask(abi.Query{List: &abi.List{Ref: in("", b)}}), c.get(on(edge, a))} {
			answers = append(answers, fmt.Sprint(len(answer.Object)+len(answer.Objects) > 0, answer.Denied != ""))
		}
		c.declare(want(on(edge, a), "1"))
	})
	f.settles(engine.Failed, "target connection:edge is denied")
	f.equal("seen and denied", answers, "[true false false true false true false true]")
	f.holds("a b")
}

func TestAPluginDoesNothingOutsideItsGrantsOrTheContract(t *testing.T) {
	foreign, raw := pool("foreign"), func(o string) abi.Write { return abi.Write{Ref: b, Object: []byte(o)} }
	for said, misbehave := range map[string]guest{
		"no grant to read Secret":              func(c *call) { c.get(secretRef("s")) },
		`read ConfigMap on target "connection`: func(c *call) { c.get(on(edge, a)) },
		"no grant to write Pool.example.com":   func(c *call) { c.declare(want(foreign, "1", never)) },
		"no grant to delete Service":           func(c *call) { c.declare(want(named("v1", "Service", "s"), "1")) },
		"no grant to delete Pool":              func(c *call) { c.get(foreign); c.Delete = []abi.Ref{foreign} },
		"no grant to write Pool":               func(c *call) { c.get(foreign); c.Remove = []abi.Removal{{Ref: foreign, Labels: []string{"l"}}} },
		"does not place on ConfigMap":          func(c *call) { c.ask(abi.Query{Rank: &abi.Rank{Existing: &abi.List{Ref: a}}}) },
		"without having read it":               func(c *call) { c.Delete = []abi.Ref{a} },
		"the host's own metadata":              func(c *call) { c.Remove = []abi.Removal{{Ref: app, Annotations: []string{inventoryKey}}} },
		"team/c twice":                         func(c *call) { c.declare(want(in("", configMap("c")), "2")) },
		"an unknown value of create":           func(c *call) { c.declare(want(b, "1", abi.Options{Create: "twice"})) },
		"no valid finalizer":                   func(c *call) { c.declare(want(b, "1", holder("a b", false))) },
		"not an object":                        func(c *call) { c.declare(raw(`[]`)) },
		"something that is not an object":      func(c *call) { c.declare(raw(`{"n":1e999}`)) },
		`"../x" is not a name`:                 func(c *call) { c.declare(want(configMap("../x"), "1")) },
		"its query is empty":                   func(c *call) { c.ask(abi.Query{}) },
		"over 50000 questions": func(c *call) {
			for {
				_, err := c.answer([]byte(`{"inventory":true}`))
				c.must(err)
			}
		},
	} {
		t.Run(said, func(t *testing.T) {
			f := setUp(t).having(want(a, "1"))
			f.put(foreign, `{}`)
			parent := []string{"parent"}
			f.Plugin.Grants = []plugin.Grant{
				{Verbs: []plugin.Verb{plugin.Read, plugin.Write, plugin.Delete}, Kinds: []string{"Config*"}, Targets: parent},
				{Verbs: []plugin.Verb{plugin.Write}, Kinds: []string{"Service"}, Targets: parent},
				{Verbs: []plugin.Verb{plugin.Read}, Group: "example.com", Kinds: []string{"Pool"}, Targets: parent},
			}
			f.runs(func(call *call) { call.declare(want(c, "1")); misbehave(call) })
			f.is(f.pass(app), engine.Failed, said)
			f.holds("a=1 foreign")
		})
	}
}

func TestAPluginCannotForgeMarksOrSetOwners(t *testing.T) {
	f := setUp(t).having(abi.Write{Ref: a, Object: []byte(`{"status":{"x":1},"metadata":{"name":"b",
		"ownerReferences":[{"uid":"1"}],"annotations":{"tenon.dev/owner":"x","tenon.dev/share.1":""}}}`)})
	live := f.live(a)
	f.equal("the object", fmt.Sprint(live.Annotations["tenon.dev/owner"], len(live.Annotations), live.OwnerReferences, live.Get("status").Exists()),
		"demo App.example.com team/app2 [] false")
}
