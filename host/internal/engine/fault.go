package engine

import (
	"slices"

	"github.com/tenon/tenon/sdk/abi"
)

// Fault returns what would stall the parent, as far as the plan can tell, or nil.
func (p *Pass) Fault() *Problem {
	problems := slices.Clone(p.problems)
	for _, w := range p.writes {
		problems = append(problems, w.problem)
	}
	if r := p.result; p.ran && (r.Outcome == abi.Failed || r.Errored) {
		problems = append(problems, stalled(validReason(r.Reason), "%s", r.Message))
	}
	if found := summarize(problems); found != nil && found.Stalled {
		return &Problem{found.Reason, printable(found.Message), true}
	}
	return nil
}
