package policy

import (
	"strings"
	"testing"
	"time"
)

func TestPolicyLoosensSlowlyAndTightensAtOnce(t *testing.T) {
	const grace = 10 * time.Second
	changed := subject().Now
	holding, retaining := compile(t, "tenon.cleanup", `hold contains "freeze"`), compile(t, "tenon.cleanup", `retain contains "data"`)
	open := compile(t, "tenon.cleanup", "")
	for name, c := range map[string]struct {
		set     *Set
		after   time.Duration
		wasHeld bool
		want    string
	}{
		"a new hold":                     {set: holding.After(open, changed, grace), want: "freeze"},
		"a hold that has just gone":      {set: open.After(holding, changed, grace), after: grace - 1, want: "the former policy says: freeze"},
		"a retention that has just gone": {set: open.After(retaining, changed, grace), want: "the former policy says: data"},
		"a hold that stayed away":        {set: open.After(holding, changed, grace), after: grace},
		"a hold two changes ago":         {set: open.After(open.After(holding, changed, grace), changed.Add(time.Second), grace), after: time.Second, want: "freeze"},
		"a doubt that has just gone":     {set: open.After(open.Doubting([]string{"unknown"}), changed, grace), want: "unknown"},
		"a start":                        {set: open.After(nil, changed, grace)},
		"a start with a parent held":     {set: open.After(nil, changed, grace), wasHeld: true, want: "held before the host started"},
	} {
		t.Run(name, func(t *testing.T) {
			asked := subject()
			asked.Now = changed.Add(c.after)
			verdict := c.set.For(asked).Cleanup(t.Context(), Cleanup{Target: "parent", Object: []byte(parent), Reason: "pruned", WasHeld: c.wasHeld})
			if got := strings.Join(verdict.Hold, "; "); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
				t.Errorf("the holds are %q, want %q", got, c.want)
			}
		})
	}
}
