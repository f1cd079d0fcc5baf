package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// judge asks policy, and keeps what it said.
type judge struct {
	*policy.Asker
	decisions map[Decision]int
	findings  []Finding
	objected  bool
}

// brief tells policy of the parent, before the first question.
func (v *view) brief(ctx context.Context, parent *object.Object) {
	v.judge.Asker = v.Policies.For(policy.Subject{
		Plugin: v.Plugin.Name, Home: v.Home.String(), Config: v.Plugin.Config, Parent: forPolicy(parent), Now: v.Now,
		Reader: policyReader{v}, Namespace: func() ([]byte, error) { return v.namespace(ctx) },
	})
}

// note counts a verdict, and returns its objections.
func (j *judge) note(point string, ref abi.Ref, v policy.Verdict) string {
	decision, messages := Decision{point, "allow"}, slices.Concat(v.Deny, v.Hold)
	switch {
	case len(v.Deny) > 0:
		decision.Verdict = "deny"
	case len(v.Hold) > 0:
		decision.Verdict = "hold"
	case len(v.Retain) > 0:
		decision.Verdict, messages = "retain", v.Retain
	}
	j.decisions[decision]++
	message := strings.Join(messages, "; ")
	if message != "" {
		j.findings = append(j.findings, Finding{Decision: decision, Ref: ref, Message: message})
	}
	if decision.Verdict == "retain" {
		return ""
	}
	j.objected = j.objected || message != ""
	return message
}

func policyName(t abi.Target) string { return cmp.Or(t.String(), "parent") }

// forPolicy is an object as a rule sees it.
func forPolicy(live *object.Object) []byte {
	if live == nil {
		return nil
	}
	bulky := func(key string) bool { return key != inventory.OwnerKey && inventory.IsRecord(key) }
	return object.Encode(live.Without(bulky).Redacted([]byte{}))
}

func (v *view) namespace(ctx context.Context) ([]byte, error) {
	if v.Parent.Namespace == "" {
		return nil, nil
	}
	namespace, err := v.get(ctx, abi.Ref{APIVersion: "v1", Kind: "Namespace", Name: v.Parent.Namespace})
	if absent(err) {
		return nil, nil
	}
	return forPolicy(namespace), err
}

// policyReader serves Rego's tenon.get and tenon.list from the hosting cluster.
type policyReader struct{ *view }

func (r policyReader) Get(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
	ref := abi.Ref{Target: hosting, APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
	if object.Validate(ref, true) != nil {
		return nil, nil
	}
	found, err := r.fetch(ctx, ref, nil)
	if absent(err) {
		return nil, nil
	}
	return forPolicy(cmp.Or(found...)), err
}

func (r policyReader) List(ctx context.Context, apiVersion, kind, namespace string) ([][]byte, error) {
	ref := abi.Ref{Target: hosting, APIVersion: apiVersion, Kind: kind, Namespace: namespace}
	if err := object.Validate(ref, false); err != nil {
		return nil, err
	}
	objects, err := r.fetch(ctx, ref, nil)
	if absent(err) {
		return nil, nil
	}
	views := make([][]byte, len(objects))
	for i, live := range objects {
		views[i] = forPolicy(live)
	}
	return views, err
}
