package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

var hosting = abi.Target{Host: true}

// local spells a target as the pass does: complete, or zero for the parent's.
func (p *Pass) local(t abi.Target) abi.Target {
	switch {
	case t.Secret.Name != "":
		t.Secret.Namespace = cmp.Or(t.Secret.Namespace, p.Parent.Namespace)
	case !t.Host && t.Connection == "":
		t.Host, t.Connection, t.Secret = p.Home.Host, p.Home.Connection, p.Home.Secret
		t.Server, t.Path = cmp.Or(t.Server, p.Home.Server), cmp.Or(t.Path, p.Home.Path)
	}
	if inventory.KeyOf(abi.Ref{Target: t}) == inventory.KeyOf(abi.Ref{Target: p.Home}) {
		return abi.Target{}
	}
	return t
}

// world spells a Ref as a Reader or Writer takes it.
func (p *Pass) world(ref abi.Ref) abi.Ref {
	if ref.Target == (abi.Target{}) {
		ref.Target = p.Home
	}
	return ref
}

func policyName(t abi.Target) string { return cmp.Or(t.String(), "parent") }

func (p *Pass) granted(verb plugin.Verb, ref abi.Ref) error {
	t := p.world(ref).Target
	class, _, _ := strings.Cut(t.String(), ":")
	classes := []string{class}
	if ref.Target == (abi.Target{}) {
		classes = append(classes, "parent")
		ownKind := func(k plugin.Parent) bool { return k.Kind == ref.Kind && k.APIVersion == ref.APIVersion }
		if verb == plugin.Read && slices.ContainsFunc(p.Plugin.Parents, ownKind) {
			return nil
		}
	}
	if p.Plugin.Allows(verb, ref.Group(), ref.Kind, classes...) {
		return nil
	}
	return stalled(ReasonNotGranted, "plugin %q has no grant to %s %s on target %q: add one to its manifest",
		p.Plugin.Name, verb, strings.TrimSuffix(ref.Kind+"."+ref.Group(), "."), classes[len(classes)-1])
}

// admit checks a Ref from the plugin or the inventory against the grants and
// tenon.access, and gives it the namespace that its kind's scope calls for.
// With ErrNotServed or ErrGone, the Ref is still of use.
func (p *Pass) admit(ctx context.Context, verb plugin.Verb, ref abi.Ref, named bool) (abi.Ref, error) {
	if err := object.Validate(ref, named); err != nil {
		return ref, stalled(ReasonInvalid, "%v", err)
	}
	ref.Target = p.local(ref.Target)
	if !MayRedirect(ref.Target, p.Home) {
		return ref, stalled(ReasonInvalid, "%s: only a target with a kubeconfig Secret takes another server", ref)
	}
	if err := p.granted(verb, ref); err != nil {
		return ref, err
	}
	if t := ref.Target; t != (abi.Target{}) {
		access := policy.Access{Target: policyName(t), Use: "target", Server: t.Server}
		if t.Secret.Name != "" {
			access.Kind, access.Name, access.From = "Secret", t.Secret.Name, t.Secret.Namespace
		}
		if err := p.access(ctx, access, ref); err != nil {
			// A rule that let the target through for its anchor's sake no longer can.
			if p.anchorGone(ctx, t.Anchor) {
				return ref, ErrGone
			}
			return ref, err
		}
	}
	namespaced, err := p.reader.Namespaced(ctx, p.world(ref))
	switch {
	case err != nil:
		return ref, p.unread(ctx, ref, err)
	case !namespaced:
		ref.Namespace = ""
	case named:
		if ref.Namespace = cmp.Or(ref.Namespace, p.Parent.Namespace); ref.Namespace == "" {
			return ref, stalled(ReasonInvalid, "%s needs a namespace", ref)
		}
	}
	return ref, nil
}

// mayRead asks tenon.access about a read outside the parent's namespace.
func (p *Pass) mayRead(ctx context.Context, ref abi.Ref) error {
	if ref.Target == (abi.Target{}) && (ref.Namespace == p.Parent.Namespace && ref.Namespace != "" || ref == p.self) {
		return nil
	}
	return p.access(ctx, policy.Access{
		Target: policyName(ref.Target), Use: "read", Group: ref.Group(), Kind: ref.Kind, Name: ref.Name, From: ref.Namespace,
	}, ref)
}

func (p *Pass) access(ctx context.Context, access policy.Access, ref abi.Ref) error {
	denied, asked := p.allowed[access]
	if !asked {
		if why := p.judge("access", ref, p.asker.Access(ctx, access)); why != "" {
			denied = stalled(ReasonDenied, "reading %s is denied: %s", ref, why)
			if access.Use == "target" {
				denied = stalled(ReasonDenied, "target %s is denied: %s", access.Target, why)
			}
		}
		p.allowed[access] = denied
	}
	if denied != nil {
		return denied
	}
	return nil
}

// judge notes a verdict, and returns its objections.
func (p *Pass) judge(point string, ref abi.Ref, v policy.Verdict) string {
	decision, messages := Decision{point, "allow"}, slices.Concat(v.Deny, v.Hold)
	switch {
	case len(v.Deny) > 0:
		decision.Verdict = "deny"
	case len(v.Hold) > 0:
		decision.Verdict = "hold"
	case len(v.Retain) > 0:
		decision.Verdict, messages = "retain", v.Retain
	}
	p.outcome.Decisions[decision]++
	message := strings.Join(messages, "; ")
	if message != "" {
		p.outcome.Findings = append(p.outcome.Findings, Finding{Decision: decision, Ref: ref, Message: message})
	}
	if decision.Verdict == "retain" {
		return ""
	}
	p.outcome.Recheck = p.outcome.Recheck || message != ""
	return message
}

// absent reports whether an error says that there is no such object.
func absent(err error) bool { return errors.Is(err, ErrNotServed) || errors.Is(err, ErrGone) }

// unread sorts out a Reader's error: the target is gone if its anchor is, or if
// a parent on its way out has given up on it. Otherwise the truth is not known.
func (p *Pass) unread(ctx context.Context, ref abi.Ref, err error) error {
	switch {
	case absent(err):
		return err
	case p.anchorGone(ctx, ref.Target.Anchor), p.Parent.Deleting() && Abandons(p.Parent, ref.Target):
		return ErrGone
	case apierrors.IsForbidden(err):
		return stalled(ReasonForbidden, "the host may not read %s: %v", ref, err)
	}
	return waiting(ReasonUnreachable, "%s is unreachable: %v", p.world(ref).Target, err)
}

func (p *Pass) anchorGone(ctx context.Context, anchor abi.Anchor) bool {
	ref := abi.Ref{Target: p.local(hosting), APIVersion: anchor.APIVersion, Kind: anchor.Kind, Namespace: anchor.Namespace, Name: anchor.Name}
	if anchor == (abi.Anchor{}) || object.Validate(ref, true) != nil || p.granted(plugin.Read, ref) != nil {
		return false
	}
	gone := func(live *object.Object, err error) bool {
		return absent(err) || err == nil && (live == nil || anchor.UID != "" && live.UID != anchor.UID)
	}
	return gone(p.reader.Get(ctx, p.world(ref))) && gone(p.reader.Confirm(ctx, p.world(ref)))
}

// get reads an admitted Ref, once in a pass.
func (p *Pass) get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	key := seenKey{inventory.KeyOf(ref), ref.APIVersion}
	if ref == p.self {
		return p.Parent, nil
	}
	if live, ok := p.seen[key]; ok {
		return live, nil
	}
	live, err := p.reader.Get(ctx, p.world(ref))
	if err != nil {
		return nil, p.unread(ctx, ref, err)
	}
	p.seen[key] = live
	return live, nil
}

// read is a read on the plugin's behalf. An object that cannot exist is nil.
func (p *Pass) read(ctx context.Context, verb plugin.Verb, ref abi.Ref) (_ abi.Ref, live *object.Object, err error) {
	if ref, err = p.admit(ctx, verb, ref, true); err == nil {
		err = p.mayRead(ctx, ref)
	}
	if err == nil {
		live, err = p.get(ctx, ref)
	}
	p.observed[inventory.KeyOf(ref)] = true
	if absent(err) {
		return ref, nil, nil
	}
	return ref, live, err
}

func (p *Pass) list(ctx context.Context, list abi.List) (abi.Ref, []*object.Object, error) {
	filter, err := object.NewFilter(list)
	if err != nil {
		return list.Ref, nil, stalled(ReasonInvalid, "%v", err)
	}
	list.Name = ""
	ref, err := p.admit(ctx, plugin.Read, list.Ref, false)
	if err == nil {
		err = p.mayRead(ctx, ref)
	}
	var objects []*object.Object
	if err == nil {
		if objects, err = p.reader.List(ctx, p.world(ref), filter); err != nil {
			err = p.unread(ctx, ref, err)
		}
	}
	if absent(err) {
		return ref, nil, nil
	}
	p.observed[kindKey(inventory.KeyOf(ref))] = true
	for _, live := range objects {
		key := seenKey{inventory.KeyOf(live.Ref(ref.Target)), ref.APIVersion}
		if _, ok := p.seen[key]; !ok {
			p.seen[key] = live
		}
	}
	return ref, objects, err
}

func kindKey(key inventory.Key) inventory.Key {
	key.Namespace, key.Name = "", ""
	return key
}

// forGuest is an object as a plugin sees it.
func (p *Pass) forGuest(live *object.Object, on abi.Target) []byte {
	if live == nil {
		return nil
	}
	view := live.Without(inventory.IsRecord)
	if view.IsSecret() {
		filled := map[string]bool{}
		for key, value := range view.Data() {
			filled[key] = len(value) > 0
		}
		view = view.With("keys", object.Encode(filled))
		if p.granted(plugin.Reveal, live.Ref(on)) != nil {
			view = view.With("data", nil)
		}
	}
	return object.Encode(view)
}

// forPolicy is an object as a rule sees it.
func forPolicy(live *object.Object) []byte {
	if live == nil {
		return nil
	}
	bulky := func(key string) bool { return key != inventory.OwnerKey && inventory.IsRecord(key) }
	return object.Encode(live.Without(bulky).Redacted([]byte{}))
}

func (p *Pass) namespace(ctx context.Context) ([]byte, error) {
	if p.Parent.Namespace == "" {
		return nil, nil
	}
	namespace, err := p.get(ctx, abi.Ref{APIVersion: "v1", Kind: "Namespace", Name: p.Parent.Namespace})
	if absent(err) {
		return nil, nil
	}
	return forPolicy(namespace), err
}

// policyReader serves Rego's tenon.get and tenon.list from the hosting cluster.
type policyReader struct{ *Pass }

func (r policyReader) Get(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
	ref := abi.Ref{Target: hosting, APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
	if object.Validate(ref, true) != nil {
		return nil, nil
	}
	live, err := r.reader.Get(ctx, ref)
	if absent(err) {
		return nil, nil
	}
	return forPolicy(live), err
}

func (r policyReader) List(ctx context.Context, apiVersion, kind, namespace string) ([][]byte, error) {
	ref := abi.Ref{Target: hosting, APIVersion: apiVersion, Kind: kind, Namespace: namespace}
	if err := object.Validate(ref, false); err != nil {
		return nil, err
	}
	objects, err := r.reader.List(ctx, ref, nil)
	if absent(err) {
		return nil, nil
	}
	views := make([][]byte, len(objects))
	for i, live := range objects {
		views[i] = forPolicy(live)
	}
	return views, err
}
