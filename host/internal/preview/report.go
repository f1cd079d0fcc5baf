package preview

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/sdk/abi"
)

// Change is an object as it is and as it would be. Either is nil where it is absent.
type Change struct {
	Ref           abi.Ref
	Before, After *object.Object

	// refused is the server's answer to the only write so far.
	refused error
}

// Changes returns the objects that were written, in the order of their first write.
func (p *Preview) Changes(ctx context.Context) []Change {
	changes := make([]Change, len(p.order))
	for i, id := range p.order {
		changes[i] = *p.changes[id]
		changes[i].After, _ = p.memory.Get(ctx, changes[i].Ref) // without an anchor it cannot fail
	}
	return changes
}

// Report is a preview in words.
type Report struct {
	// Text has a line for each change, with its diff, and one for each of policy's objections.
	Text string
	// Counts has the number of lines that start with each verb.
	Counts map[string]int
	// Unready describes the parents that would be left waiting or failed.
	Unready []string
}

// Report describes what Settle found. An audit has only the objections.
func (p *Preview) Report(ctx context.Context) (r Report, _ error) {
	var text strings.Builder
	r.Counts = map[string]int{}
	for _, change := range p.Changes(ctx) {
		verb, diff, err := change.diff()
		if err != nil {
			return r, err
		}
		if diff != "" && !p.Audit {
			r.Counts[verb]++
			fmt.Fprintf(&text, "%s %s\n%s", verb, change.Ref, diff)
		}
	}
	for _, parent := range p.parents {
		for _, finding := range parent.objections(p.Audit) {
			if finding.Ref.Target == (abi.Target{}) {
				finding.Ref.Target = parent.Ref.Target
			}
			r.Counts[finding.Verdict]++
			fmt.Fprintf(&text, "%s %s, for %s: %s\n", finding.Verdict, finding.Ref, parent.Ref, finding.Message)
		}
		if parent.Problem != nil && (parent.wrote || parent.State == engine.Failed || p.Focus.Name != "") {
			r.Unready = append(r.Unready, parent.String())
		}
	}
	r.Text = text.String()
	return r, nil
}

func (p *parent) objections(audit bool) (found []engine.Finding) {
	if !audit {
		found = slices.Clone(p.retained)
	}
	for _, finding := range p.Findings {
		// That one place is refused matters only to a parent that gets no other.
		passedOver := finding.Point == "schedule" && !finding.Standing && p.Problem == nil
		if finding.Verdict != "retain" && !passedOver && !slices.Contains(found, finding) {
			found = append(found, finding)
		}
	}
	return found
}

func (c Change) diff() (verb, diff string, _ error) {
	switch verb = "change"; {
	case c.Before == nil:
		verb = "create"
	case c.After == nil || c.After.Deleting() && !c.Before.Deleting():
		verb = "delete"
	}
	before, after := masked(c.Before, c.After, "before"), masked(c.After, c.Before, "after")
	sides := [2]map[string]any{render.Legible(c.Ref.Target, before), render.Legible(c.Ref.Target, after)}
	if reflect.DeepEqual(sides[0], sides[1]) {
		return verb, "", nil
	}
	var texts [2]strings.Builder
	for i, side := range sides {
		if side != nil {
			if err := render.WriteYAML(&texts[i], []map[string]any{side}); err != nil {
				return "", "", err
			}
		}
	}
	return verb, udiff.Unified("live", "planned", texts[0].String(), texts[1].String()), nil
}

// masked hides a Secret's values, and shows only which of them differ from the other version's.
func masked(o, other *object.Object, side string) *object.Object {
	if o == nil || !o.IsSecret() {
		return o
	}
	data, others := o.Data(), map[string][]byte{}
	if other != nil {
		others = other.Data()
	}
	for key := range maps.Clone(data) {
		mask := "***"
		if value, both := others[key]; both && !bytes.Equal(value, data[key]) {
			mask += " (" + side + ")"
		}
		data[key] = []byte(mask)
	}
	return o.With("data", object.Encode(data))
}
