package engine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

func (f *fixture) conditions() string {
	var all []string
	for _, c := range f.live(app).Get("status.conditions").Array() {
		all = append(all, c.Get("type").Str+"="+c.Get("status").Str+"/"+c.Get("reason").Str)
	}
	return strings.Join(all, " ")
}

func TestTheHostMaintainsConditionsAndThePluginsWin(t *testing.T) {
	f := setUp(t)
	for _, step := range []struct {
		result     abi.Result
		conditions string
	}{
		{abi.Result{Outcome: abi.Waiting, Reason: "Slow"}, "Ready=False/Slow Reconciling=True/Slow"},
		{abi.Result{Outcome: abi.Failed, Reason: "not a reason"}, "Ready=False/Unspecified Stalled=True/Unspecified"},
		{abi.Result{Outcome: abi.Complete, Conditions: []abi.Condition{{Type: "Ready", Status: "Unknown", Reason: "Mine"}, {Type: "Extra", Status: "True", Reason: "X"}}},
			"Ready=Unknown/Mine Extra=True/X"},
		{abi.Result{Outcome: abi.Complete}, "Ready=True/Reconciled"},
	} {
		f.runs(func(c *call) { c.Result = step.result })
		f.settle(app)
		f.equal("conditions", f.conditions(), step.conditions)
	}
}

func TestStatusSettles(t *testing.T) {
	f := setUp(t)
	f.runs(func(c *call) {
		c.Status = []byte(`{"whole":1.0,"none":null,"empty":{},"list":[],"items":[{"a":{}}],"zero":0}`)
		c.RunAt = c.request.Now.Add(time.Minute)
	})
	f.settles(engine.Ready)
	f.World.Now = start.Add(time.Hour)
	before := f.writes
	f.equal("run at", f.pass(app).RunAt, start.Add(61*time.Minute))
	f.equal("writes", f.writes, before)

	f.put(app, `{"spec":{"n":2}}`)
	f.settles(engine.Ready)
	f.equal("generation", f.live(app).Get("status.observedGeneration").Int(), 2)
	f.equal("transition", f.condition("Ready", "lastTransitionTime"), "2026-01-01T00:00:00Z")
	f.runs(func(c *call) { c.Outcome, c.Message = abi.Failed, "red\x1b[31m"+strings.Repeat("é", 1<<20) })
	f.settles(engine.Failed, "red [31m", "é…")
	f.equal("transition", f.condition("Ready", "lastTransitionTime"), "2026-01-01T01:00:00Z")
}

func TestStatusFieldsOutliveAPassThatCannotSpeakForThem(t *testing.T) {
	for name, g := range map[string]guest{
		"trapped":            func(c *call) { c.must(errors.New("out of fuel")) },
		"failed without any": func(c *call) { c.Outcome = abi.Failed },
		"not written":        func(c *call) { c.Status = []byte(`{"phase":"new"}`); c.declare(want(a, "1")) },
	} {
		f := setUp(t)
		f.put(a, `{}`)
		f.runs(func(c *call) { c.Status = []byte(`{"phase":"old"}`) })
		f.settles(engine.Ready)
		f.runs(g)
		f.settles(engine.Failed)
		f.equal(name, f.live(app).Get("status.phase").Str, "old")
	}
}

func TestAParentIsSharedWithOtherControllers(t *testing.T) {
	f := setUp(t)
	f.Kind.Status, f.Kind.Condition = plugin.StatusPlugin, "Synced"
	f.put(app, `{"metadata":{"finalizers":["example.com/theirs"]},"status":{"theirs":1,"conditions":[{"type":"Ready","status":"False","reason":"Theirs"}]}}`)
	f.put(a, `{}`)
	f.declares(want(a, "1"))
	f.settles(engine.Failed)
	f.equal("conditions", f.conditions(), "Ready=False/Theirs Synced=False/Conflict")
	f.delete(a)
	f.settles(engine.Ready)
	f.equal("status", f.live(app).Get("status").Raw, `{"conditions":[{"reason":"Theirs","status":"False","type":"Ready"}],"theirs":1}`)
	f.delete(app)
	f.settles(engine.Deleted)
	f.equal("finalizers", f.live(app).Finalizers, "[example.com/theirs]")
	f.settles(engine.Skipped)
}

func TestASkippedParentGetsNoFinalizerAndNoStatus(t *testing.T) {
	f := setUp(t)
	f.Kind.Finalize = true
	f.runs(func(c *call) { c.Outcome = abi.Skipped })
	f.settles(engine.Skipped)
	f.equal("writes", f.writes, 0)
}

// sizes is a schema that defaults spec.size, and refuses any other.
type sizes struct{ engine.Schema }

func (sizes) Spec(_, _ string, spec []byte) ([]byte, error) {
	if spec != nil {
		return nil, errors.New("spec.size: too large")
	}
	return []byte(`{"size":"small"}`), nil
}

func TestThePluginRunsOnlyOnValidInput(t *testing.T) {
	f := setUp(t)
	f.Plugin.Schema, f.Plugin.ConfigError, f.Kind.InitialStatus = sizes{}, errors.New("scope is missing"), []byte(`{"phase":"Pending"}`)
	f.runs(func(c *call) { c.declare(want(a, c.parent.Get("spec.size").Str)) })
	f.settles(engine.Failed, "ConfigurationProblem", "scope is missing")
	f.equal("phase", f.live(app).Get("status.phase").Str, "Pending")
	f.Plugin.ConfigError = nil
	f.settles(engine.Ready)
	f.put(app, `{"spec":{"size":"huge"}}`)
	f.settles(engine.Failed, "Invalid: spec.size: too large")
	f.holds("a=small")
	f.delete(app)
	f.settles(engine.Deleted)
}

func TestAGuestIsNotKeptWaitingForASlowRead(t *testing.T) {
	f := setUp(t)
	f.put(a, `{"data":{"k":"slow"}}`)
	stopped := make(chan struct{}, 100)
	f.hook = func(_ string, ref *abi.Ref) error {
		if ref.Name == "a" {
			stopped <- <-stopped
		}
		return nil
	}
	f.runs(func(c *call) {
		defer func() { stopped <- struct{}{} }()
		c.declare(abi.Write{Ref: b, Object: c.get(a).Object})
	})
	f.is(f.pass(app), engine.Ready)
	f.holds("a=slow b=slow")
}
