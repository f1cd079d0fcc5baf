package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/target"
)

const maxEventMessage = 4096

// alarming are the waits that may not end without a person.
var alarming = []string{engine.ReasonUnreachable, engine.ReasonContested, engine.ReasonNotServed, engine.ReasonUnconfirmed, engine.ReasonVanished}

// announce logs what is new about a parent, and makes an Event of what a person needs to know.
func (j *job) announce(ctx context.Context, session *target.Session, in engine.Input, outcome engine.Outcome) {
	var told []string
	news := func(p engine.Problem) bool {
		hash := inventory.Hash([]byte(p.Reason), []byte(p.Message))
		told = append(told, hash)
		return !slices.Contains(j.task.told, hash)
	}
	parent := in.Parent.Ref(in.Home)
	tell := func(eventType string, p engine.Problem) {
		if err := session.Event(ctx, in.Home, eventNamespace(parent.Namespace), j.event(in, eventType, p)); err != nil {
			j.log.Warn("no Event was made", "parent", parent.String(), "error", err)
		}
	}
	for _, event := range outcome.Events {
		if news(event) {
			j.log.Info(event.Message, "parent", parent.String(), "reason", event.Reason)
			tell("Normal", event)
		}
	}
	if p := outcome.Problem; p != nil && news(*p) {
		if p.Stalled || slices.Contains(alarming, p.Reason) {
			j.log.Warn("not ready", "parent", parent.String(), "reason", p.Reason, "message", p.Message)
			if outcome.Trapped && outcome.Log != "" {
				j.log.Warn("the plugin printed", "parent", parent.String(), "output", outcome.Log)
			}
			// After a restart, a status that already says so shows that the Event was made.
			if outcome.Reported || in.Kind.Status != plugin.StatusHost && in.Kind.Condition == "" {
				tell("Warning", *p)
			}
		} else {
			j.log.Debug("waiting", "parent", parent.String(), "reason", p.Reason, "message", p.Message)
		}
	}
	if outcome.Log != "" && !outcome.Trapped {
		j.log.Debug("the plugin printed", "parent", parent.String(), "output", outcome.Log)
	}
	j.task.told = told
}

// eventNamespace is where kubectl looks for the Events of an object.
func eventNamespace(namespace string) string {
	if namespace == "" {
		return "default"
	}
	return namespace
}

func (j *job) event(in engine.Input, eventType string, p engine.Problem) map[string]any {
	parent, now := in.Parent, in.Now.UTC().Format(time.RFC3339)
	if len(p.Message) > maxEventMessage {
		p.Message = strings.ToValidUTF8(p.Message[:maxEventMessage], "") + "…"
	}
	return map[string]any{
		"apiVersion": "v1", "kind": "Event", "metadata": map[string]string{"generateName": strings.ToLower(parent.Kind) + "-"},
		"involvedObject": map[string]string{
			"apiVersion": parent.APIVersion, "kind": parent.Kind, "namespace": parent.Namespace, "name": parent.Name, "uid": parent.UID,
		},
		"type": eventType, "reason": p.Reason, "message": p.Message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
		"source": map[string]string{"component": "tenon/" + j.name}, "reportingComponent": "tenon.dev/" + j.name,
	}
}
