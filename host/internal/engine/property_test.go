package engine_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/sdk/abi"
)

// The properties are seeded. -rapid.seed 0 picks a seed, and -rapid.checks N tries more.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func drawResult(t *rapid.T) (r abi.Result) {
	r.Outcome = rapid.SampledFrom([]abi.Outcome{abi.Complete, abi.Complete, abi.Waiting, abi.Failed, abi.Skipped}).Draw(t, "outcome")
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		switch ref := configMap(name); rapid.SampledFrom([]string{"write", "write", "omit", "omit", "keep", "retain"}).Draw(t, name) {
		case "write":
			options := rapid.SampledFrom([]abi.Options{always, always, once, {Retain: true}, {Background: true}}).Draw(t, "options")
			r.Writes = append(r.Writes, wave(rapid.IntRange(0, 2).Draw(t, "wave"), want(ref, rapid.SampledFrom([]string{"1", "2"}).Draw(t, "value"), options)))
		case "keep":
			r.Keep = append(r.Keep, ref)
		case "retain":
			r.Retain = append(r.Retain, ref)
		}
	}
	return r
}

// model is the contract for owned objects, without any of the mechanism.
type model struct {
	values   map[string]string
	recorded map[string]abi.Write
}

func (m model) take(r abi.Result) {
	if r.Outcome != abi.Complete && r.Outcome != abi.Waiting {
		return
	}
	for name, w := range m.recorded {
		if r.Outcome == abi.Complete && !slices.Contains(r.Keep, w.Ref) && !slices.ContainsFunc(r.Writes, func(next abi.Write) bool { return next.Ref == w.Ref }) {
			if delete(m.recorded, name); !w.Retain && !slices.Contains(r.Retain, w.Ref) {
				delete(m.values, name)
			}
		}
	}
	for _, w := range r.Writes {
		if m.recorded[w.Ref.Name] = w; w.Create != abi.CreateOnce || m.values[w.Ref.Name] == "" {
			m.values[w.Ref.Name] = strings.Trim(string(w.Object), `{}":datk`)
		}
	}
}

func (m model) String() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(m.values)) {
		all = append(all, name+"="+m.values[name])
	}
	return strings.Join(all, " ")
}

func TestOnePassDoesWhatAResultSaysInOrderAndTheNextNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, m := setUp(t), model{map[string]string{}, map[string]abi.Write{}}
		pass := func(r abi.Result) {
			before := maps.Clone(m.recorded)
			f.runs(func(c *call) { c.Result = r })
			f.Changes()
			f.pass(app)
			m.take(r)
			f.holds(m.String())
			var order []int
			for _, change := range f.Changes() {
				if name := change.Ref.Name; change.Verb == "delete" {
					order = append(order, 100-before[name].Wave)
				} else if name != app.Name {
					order = append(order, m.recorded[name].Wave)
				}
			}
			f.equal(fmt.Sprint("writes go up, then deletes come down: ", order), slices.IsSorted(order), true)
		}
		for _, r := range rapid.SliceOfN(rapid.Custom(drawResult), 1, 6).Draw(t, "results") {
			pass(r)
			f.equal("inventory", slices.Sorted(slices.Values(f.recorded())), slices.Sorted(maps.Keys(m.recorded)))
			writes := f.writes
			f.pass(app)
			f.equal("writes", f.writes, writes)
		}
		if f.delete(app); f.live(app) != nil {
			pass(abi.Result{Outcome: abi.Complete})
		}
		f.equal("the parent is gone", f.live(app) == nil, true)
	})
}

func TestAHoldOnAnyObjectStopsAllOfATeardown(t *testing.T) {
	held := setUp(t)
	held.rules("cleanup", `hold contains "no" if input.object.metadata.name == input.parent.spec.held`)
	rapid.Check(t, func(t *rapid.T) {
		writes := append(drawResult(t).Writes, wave(rapid.IntRange(0, 2).Draw(t, "wave"), want(configMap("z"), "1")))
		deleted := slices.DeleteFunc(slices.Clone(writes), func(w abi.Write) bool { return w.Retain })
		f := setUp(t).having(writes...)
		f.Policies = held.Policies
		f.put(app, fmt.Sprintf(`{"spec":{"held":%q}}`, rapid.SampledFrom(deleted).Draw(t, "held").Ref.Name))
		f.delete(app)
		f.Changes()
		f.settles(engine.Failed, "Held")
		f.equal("changes", f.changed(), "")
	})
}
