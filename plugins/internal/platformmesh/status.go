package platformmesh

import (
	"errors"
	"strings"

	"github.com/tenon/tenon/sdk"
)

// Status holds the status fields that the plugins write.
type Status struct {
	Phase  string     `json:"phase,omitzero"`
	Secret SecretName `json:"providerKubeconfigSecretRef,omitzero"`
}

// Observed is what a controller says of the generation that it saw.
type Observed struct {
	ObservedGeneration int64          `json:"observedGeneration,omitzero"`
	Conditions         sdk.Conditions `json:"conditions,omitzero"`
}

// Unready says why the object is not Ready at that generation, or returns "".
func (o Observed) Unready(generation int64) string {
	if why := o.Conditions.Unmet("Ready", generation); why != "" {
		return why
	}
	if o.ObservedGeneration != 0 && o.ObservedGeneration != generation {
		return "its controller has not seen the latest change"
	}
	return ""
}

// Step is part of a pass, with the condition that reports on it, if any, and
// the phase to show when the pass ends there.
type Step struct {
	Condition, Phase string
	Run              func() error
}

// Run takes the steps up to the first that waits or fails. It sets every
// step's condition, so that none is left over from an earlier pass.
func (s *Status) Run(c *sdk.Context, steps ...Step) (err error) {
	for _, step := range steps {
		if err != nil {
			Report(c, step.Condition, ErrNotReached)
			continue
		}
		s.Phase = step.Phase
		if err = step.Run(); step.Condition != "" {
			Report(c, step.Condition, err)
		}
	}
	if err == nil {
		s.Phase = "Ready"
	}
	Report(c, "Ready", err)
	return err
}

// Deleting reports that what these steps made is on its way out. The host does
// the deleting, and names in Ready the object that it waits for.
func (s *Status) Deleting(c *sdk.Context, steps ...string) {
	s.Phase = "Deleting"
	for _, step := range steps {
		Report(c, step+"Finalize", sdk.Wait("the condition Ready says how far the deletion is"))
	}
}

// ErrNotReached is the outcome of a step that did not run.
var ErrNotReached = errors.New("an earlier step is not complete")

// Report sets a step's condition from its outcome. The notes show once it is complete.
func Report(c *sdk.Context, condition string, err error, notes ...string) {
	switch {
	case err == nil:
		c.Condition(condition, sdk.True, "Complete", strings.Join(notes, "; "))
	case errors.Is(err, ErrNotReached):
		c.Condition(condition, sdk.Unknown, "Unknown", err.Error())
	case sdk.IsWaiting(err):
		c.Condition(condition, sdk.False, "Stopped", err.Error())
	default:
		c.Condition(condition, sdk.False, "Error", err.Error())
	}
}
