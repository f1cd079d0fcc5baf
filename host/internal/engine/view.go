package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// view is the world as a pass sees it while it plans: granted, allowed by policy, and each object once.
type view struct {
	*scope
	lessons
	reader Reader
	judge  *judge
	turn   *turn

	// seen keeps the first version of each object, so that a write's
	// precondition is the version that the decision was made on.
	seen map[seenKey]*object.Object
	// observed holds the objects, and the kinds, that the plugin has looked at.
	observed map[inventory.Key]bool
	allowed  map[policy.Access]*Problem
	evidence []reading
	// blind is the first read that failed.
	blind *Problem
}

type seenKey struct {
	inventory.Key
	apiVersion string
}

func newView(reader Reader, in Input, known lessons) *view {
	if known.confirmed == nil {
		known.confirmed = answers{}
	}
	return &view{
		scope: newScope(in), lessons: known, reader: reader, judge: &judge{decisions: map[Decision]int{}}, turn: new(turn),
		seen: map[seenKey]*object.Object{}, observed: map[inventory.Key]bool{}, allowed: map[policy.Access]*Problem{},
	}
}

// admit checks a Ref from the plugin or the inventory against the grants and
// tenon.access, and gives it the namespace that its kind's scope calls for.
// With ErrNotServed or ErrGone, the Ref is still of use.
func (v *view) admit(ctx context.Context, verb plugin.Verb, ref abi.Ref, named bool) (abi.Ref, error) {
	if err := object.Validate(ref, named); err != nil {
		return ref, stalled(ReasonInvalid, "%v", err)
	}
	ref.Target = v.local(ref.Target)
	if !MayRedirect(ref.Target, v.Home) {
		return ref, stalled(ReasonInvalid, "%s: only a target with a kubeconfig Secret takes another server", ref)
	}
	if err := v.granted(verb, ref); err != nil {
		return ref, err
	}
	if t := ref.Target; t != (abi.Target{}) {
		access := policy.Access{Target: policyName(t), Use: "target", Server: t.Server}
		if t.Secret.Name != "" {
			access.Kind, access.Name, access.From = "Secret", t.Secret.Name, t.Secret.Namespace
		}
		if err := v.access(ctx, access, ref); err != nil {
			// A rule that let the target through for its anchor's sake no longer can.
			if v.anchorGone(ctx, t.Anchor) {
				return ref, errGivenUp
			}
			return ref, err
		}
	}
	namespaced, err := v.reader.Namespaced(ctx, v.world(ref))
	switch {
	case absent(err):
		nothing := reading{Ref: v.world(ref)}
		if !named {
			nothing.Name = ""
		}
		v.evidence = append(v.evidence, nothing)
		return ref, err
	case err != nil:
		return ref, v.unread(ctx, ref, err)
	case !namespaced:
		ref.Namespace = ""
	case named:
		if ref.Namespace = cmp.Or(ref.Namespace, v.Parent.Namespace); ref.Namespace == "" {
			return ref, stalled(ReasonInvalid, "%s needs a namespace", ref)
		}
	}
	return ref, nil
}

// mayRead asks tenon.access about a read outside the parent's namespace.
func (v *view) mayRead(ctx context.Context, ref abi.Ref) error {
	if ref.Target == (abi.Target{}) && (ref.Namespace == v.Parent.Namespace && ref.Namespace != "" || ref == v.self) {
		return nil
	}
	return v.access(ctx, policy.Access{
		Target: policyName(ref.Target), Use: "read", Group: ref.Group(), Kind: ref.Kind, Name: ref.Name, From: ref.Namespace,
	}, ref)
}

func (v *view) access(ctx context.Context, access policy.Access, ref abi.Ref) error {
	denied, asked := v.allowed[access]
	if !asked {
		if why := v.judge.note("access", ref, v.judge.Access(ctx, access)); why != "" {
			denied = stalled(ReasonDenied, "reading %s is denied: %s", ref, why)
			if access.Use == "target" {
				denied = stalled(ReasonDenied, "target %s is denied: %s", access.Target, why)
			}
		}
		v.allowed[access] = denied
	}
	if denied != nil {
		return denied
	}
	return nil
}

// absent reports whether an error says that there is no such object.
func absent(err error) bool { return errors.Is(err, ErrNotServed) || errors.Is(err, ErrGone) }

// errGivenUp is for a target that does not answer, and counts as gone all the same.
var errGivenUp = fmt.Errorf("%w", ErrGone)

// unserved reports whether a read failed for its version alone.
func unserved(err error) bool {
	problem, _ := errors.AsType[*Problem](err)
	return problem != nil && problem.Reason == ReasonNotServed
}

// unread sorts out a Reader's error: the target is gone if its anchor is, or if
// a parent on its way out has given up on it. Otherwise the truth is not known.
func (v *view) unread(ctx context.Context, ref abi.Ref, err error) error {
	switch {
	case absent(err):
		return err
	case v.anchorGone(ctx, ref.Target.Anchor), v.Parent.Deleting() && Abandons(v.Parent, ref.Target):
		return errGivenUp
	case errors.Is(err, ErrVersion):
		return waiting(ReasonNotServed, "%s cannot be read, since its kind exists and is not served as %s", ref, ref.APIVersion)
	case apierrors.IsForbidden(err):
		return stalled(ReasonForbidden, "the host may not read %s: %v", ref, err)
	}
	return waiting(ReasonUnreachable, "%s is unreachable: %v", v.world(ref).Target, err)
}

func (v *view) anchorGone(ctx context.Context, anchor abi.Anchor) bool {
	ref := abi.Ref{Target: v.local(hosting), APIVersion: anchor.APIVersion, Kind: anchor.Kind, Namespace: anchor.Namespace, Name: anchor.Name}
	if anchor == (abi.Anchor{}) || object.Validate(ref, true) != nil || v.granted(plugin.Read, ref) != nil {
		return false
	}
	gone := func(live *object.Object, err error) bool {
		return absent(err) || err == nil && (live == nil || anchor.UID != "" && live.UID != anchor.UID)
	}
	return gone(v.reader.Get(ctx, v.world(ref))) && gone(v.reader.Confirm(ctx, v.world(ref)))
}

// fetch is the one way to the cache, so that each answer is in evidence. The server's own come first.
func (v *view) fetch(ctx context.Context, ref abi.Ref, filter *object.Filter) (_ []*object.Object, err error) {
	r, known := reading{Ref: v.world(ref), filter: filter}, false
	if len(v.confirmed) > 0 {
		r.objects, known = v.confirmed[r.question()]
	}
	if !known {
		r.objects, err = r.ask(ctx, v.reader, false)
	}
	if err == nil || absent(err) {
		v.evidence = append(v.evidence, r)
	}
	return r.objects, err
}

// get reads an admitted Ref, once in a pass.
func (v *view) get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	key := seenKey{inventory.KeyOf(ref), ref.APIVersion}
	if ref == v.self {
		return v.Parent, nil
	}
	if live, ok := v.seen[key]; ok {
		return live, nil
	}
	found, err := v.fetch(ctx, ref, nil)
	if err != nil {
		return nil, v.unread(ctx, ref, err)
	}
	v.seen[key] = cmp.Or(found...)
	return v.seen[key], nil
}

// recorded reads the object of an entry.
func (v *view) recorded(ctx context.Context, entry abi.Ref) (ref abi.Ref, live *object.Object, err error) {
	if ref, err = v.admit(ctx, plugin.Write, entry, true); err == nil {
		live, err = v.get(ctx, ref)
	}
	return ref, live, err
}

// read is a read on the plugin's behalf. An object that cannot exist is nil.
func (v *view) read(ctx context.Context, verb plugin.Verb, ref abi.Ref) (_ abi.Ref, live *object.Object, err error) {
	if ref, err = v.admit(ctx, verb, ref, true); err == nil {
		err = v.mayRead(ctx, ref)
	}
	if err == nil {
		live, err = v.get(ctx, ref)
	}
	v.observed[inventory.KeyOf(ref)] = true
	if absent(err) {
		return ref, nil, nil
	}
	return ref, live, err
}

func (v *view) list(ctx context.Context, list abi.List) (abi.Ref, []*object.Object, error) {
	filter, err := v.filterOf(list)
	if err != nil {
		return list.Ref, nil, stalled(ReasonInvalid, "%v", err)
	}
	list.Name = ""
	ref, err := v.admit(ctx, plugin.Read, list.Ref, false)
	if err == nil {
		err = v.mayRead(ctx, ref)
	}
	var objects []*object.Object
	if err == nil {
		if objects, err = v.fetch(ctx, ref, filter); err != nil {
			err = v.unread(ctx, ref, err)
		}
	}
	if absent(err) {
		return ref, nil, nil
	}
	v.observed[kindKey(inventory.KeyOf(ref))] = true
	for _, live := range objects {
		key := seenKey{inventory.KeyOf(live.Ref(ref.Target)), ref.APIVersion}
		if _, ok := v.seen[key]; !ok {
			v.seen[key] = live
		}
	}
	return ref, objects, err
}

func kindKey(key inventory.Key) inventory.Key {
	key.Namespace, key.Name = "", ""
	return key
}

func (v *view) goBlind(problem *Problem) {
	if v.blind == nil {
		v.blind = problem
	}
}
