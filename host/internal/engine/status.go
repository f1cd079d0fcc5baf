package engine

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

// The conditions that the host maintains.
const (
	conditionReady       = "Ready"
	conditionReconciling = "Reconciling"
	conditionStalled     = "Stalled"
	conditionPaused      = "Paused"
)

// report sums up the pass and writes the status, if that has changed.
func (e *execution) report(ctx context.Context) {
	found := summarize(e.problems)
	// No event tells of a target that answers again, or of a permission that is given.
	e.outcome.Retry = e.outcome.Retry || slices.ContainsFunc(e.problems, func(p *Problem) bool {
		return p != nil && (p.Reason == ReasonUnreachable || p.Reason == ReasonForbidden || p.Reason == ReasonUnconfirmed)
	})
	problem := e.verdict(found)
	e.outcome.Problem = problem
	switch {
	case Paused(e.Parent):
		e.outcome.State = Skipped
	case problem == nil:
		e.outcome.State = Ready
	case problem.Stalled:
		e.outcome.State = Failed
	default:
		e.outcome.State = Waiting
	}
	if e.Kind.Status == plugin.StatusNone {
		return
	}

	manager := e.owner.Manager("")
	stored, _ := object.Map([]byte(e.parent.Get("status").Raw)) // a status that is no object is replaced
	var owned map[string]any
	if fields := e.parent.Owned(manager, "status").Field("status"); len(fields) > 0 { // an empty set would take in others' fields
		owned, _ = fields.Extract(stored).(map[string]any)
	}
	status := object.Encode(object.Compact(e.status(owned, problem, found != nil)))
	if bytes.Equal(status, object.Encode(object.Compact(owned))) {
		return
	}
	update := object.Object{APIVersion: e.self.APIVersion, Kind: e.self.Kind, Meta: object.Meta{Namespace: e.self.Namespace, Name: e.self.Name, UID: e.parent.UID}}
	written, err := e.server.Apply(ctx, e.world(e.self), Apply{Object: update.With("status", status), Manager: manager, Status: true})
	switch {
	case err == nil:
		e.outcome.Reported = written.ResourceVersion != e.parent.ResourceVersion
	case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		e.outcome.Problem = summarize([]*Problem{refusal("write the status of", e.self, err), problem})
		e.outcome.State, e.outcome.Retry, e.outcome.Reported = Failed, true, true
	}
}

// verdict is the one Problem to show: what the host found comes before what the plugin says.
func (e *execution) verdict(found *Problem) *Problem {
	var said *Problem
	if r := e.result; r != nil && (r.Outcome != abi.Complete || r.Message != "" || r.Reason != "") {
		said = &Problem{r.Reason, cmp.Or(r.Message, "the plugin gives no reason"), r.Outcome == abi.Failed || r.Errored}
	}
	problem := cmp.Or(found, said)
	if problem == nil && e.Parent.Deleting() && e.Kind.Finalizer != "" {
		problem = waiting(ReasonDeleting, "the finalize step's objects are being written")
	}
	if problem == nil {
		return nil
	}
	return &Problem{validReason(problem.Reason), printable(problem.Message), problem.Stalled}
}

func validReason(reason string) string {
	if reasonPattern.MatchString(reason) {
		return reason
	}
	return "Unspecified"
}

// status returns all that Tenon has to say in the parent's status, given what it said before.
func (e *execution) status(before map[string]any, problem *Problem, hostFound bool) map[string]any {
	status := maps.Clone(before)
	conditions := slices.DeleteFunc(conditionsIn(before), func(c abi.Condition) bool {
		return c.Type == conditionPaused || !Paused(e.Parent) && e.Kind.Status == plugin.StatusHost &&
			(c.Type == conditionReady || c.Type == conditionReconciling || c.Type == conditionStalled)
	})
	// A complete result's status speaks of its writes as made.
	if e.result != nil && (e.written || e.result.Independent || e.result.Outcome != abi.Complete) {
		if e.result.Outcome != abi.Failed || len(e.result.Status) > 0 {
			status, _ = object.Map(e.result.Status) // DecodeResult has checked it
		}
		conditions = slices.Clone(e.result.Conditions)
	}
	if status == nil {
		status = map[string]any{}
	}
	initial, _ := object.Map(e.Kind.InitialStatus) // checked with the manifest
	for field, value := range initial {
		if _, set := status[field]; !set && (before[field] != nil || !e.parent.Get("status."+field).Exists()) {
			status[field] = value
		}
	}

	set := func(c abi.Condition, force bool) {
		if i := slices.IndexFunc(conditions, func(other abi.Condition) bool { return other.Type == c.Type }); i < 0 {
			conditions = append(conditions, c)
		} else if force {
			conditions[i] = c
		}
	}
	switch {
	case Paused(e.Parent):
		set(abi.Condition{Type: conditionPaused, Status: "True", Reason: "Paused", Message: "remove the annotation " + PausedKey + " to go on"}, true)
	case e.Kind.Status == plugin.StatusPlugin:
		if e.Kind.Condition != "" && hostFound {
			set(abi.Condition{Type: e.Kind.Condition, Status: "False", Reason: problem.Reason, Message: problem.Message}, true)
		}
	case problem == nil:
		set(abi.Condition{Type: conditionReady, Status: "True", Reason: "Reconciled"}, false)
	default:
		set(abi.Condition{Type: conditionReady, Status: "False", Reason: problem.Reason, Message: problem.Message}, hostFound)
		progress := abi.Condition{Type: conditionReconciling, Status: "True", Reason: problem.Reason, Message: problem.Message}
		if problem.Stalled {
			progress.Type = conditionStalled
		}
		set(progress, false)
	}
	generation := e.Parent.Generation
	if Paused(e.Parent) {
		generation, _ = before["observedGeneration"].(int64)
	}
	if e.Kind.Status == plugin.StatusHost {
		status["observedGeneration"] = generation
	}
	status["conditions"] = e.stamp(conditions, generation)
	return status
}

func conditionsIn(status map[string]any) (conditions []abi.Condition) {
	items, _ := status["conditions"].([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		text := func(key string) string { s, _ := fields[key].(string); return s }
		conditions = append(conditions, abi.Condition{Type: text("type"), Status: text("status"), Reason: text("reason"), Message: text("message")})
	}
	return conditions
}

// stamp completes conditions. A transition time moves only with a transition.
func (e *execution) stamp(conditions []abi.Condition, generation int64) []any {
	stored := e.parent.Get("status.conditions").Array()
	stamped := make([]any, len(conditions))
	for i, c := range conditions {
		since := e.Now.UTC().Format(time.RFC3339)
		for _, old := range stored {
			if old.Get("type").Str == c.Type && old.Get("status").Str == c.Status {
				since = cmp.Or(old.Get("lastTransitionTime").Str, since)
			}
		}
		stamped[i] = map[string]any{
			"type": c.Type, "status": c.Status, "reason": validReason(c.Reason), "message": printable(c.Message),
			"lastTransitionTime": since, "observedGeneration": generation,
		}
	}
	return stamped
}
