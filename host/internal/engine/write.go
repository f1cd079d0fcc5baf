package engine

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// write is the decision on one declared object.
type write struct {
	abi.Write
	// asked is the Write before its Ref was admitted.
	asked abi.Write
	key   inventory.Key
	// desired is what the plugin declared, without marks or a Secret's data.
	desired *object.Object
	hash    string
	live    *object.Object
	// ours says that live carries this parent's mark.
	ours bool
	// needed says that live is not as declared, unless problem says why it cannot be written.
	needed  bool
	problem *Problem
	// drift is the field that someone else changed, if that is all that differs.
	drift    string
	adopting bool
	// gone says that the target no longer exists.
	gone   bool
	secret *secretPlan
}

func (w *write) holds() bool { return w.Holder != abi.Holder{} }

// unrecorded is an object that is only made sure of: it gets no mark and no entry.
func (w *write) unrecorded() bool { return w.Create == abi.CreateOnce && w.Retain && !w.holds() }

// guest is a write of some fields to someone else's object.
func (w *write) guest() bool { return w.Create == abi.CreateNever && !w.holds() }

// decide compares a declared object with the live one and asks policy. An error
// is a fault of the plugin; what stops only this write is its problem.
func (p *Pass) decide(ctx context.Context, wanted abi.Write) (*write, error) {
	wanted.Wave = 0
	if w := p.decided[wanted.Ref]; w != nil && reflect.DeepEqual(w.asked, wanted) {
		return w, nil
	}
	w := &write{Write: wanted, asked: wanted}
	if err := p.checkOptions(w); err != nil {
		return nil, err
	}
	var err error
	w.Ref, err = p.admit(ctx, plugin.Write, wanted.Ref, true)
	w.key = inventory.KeyOf(w.Ref)
	if err == nil {
		err = p.compare(ctx, w)
	}
	switch problem, known := errors.AsType[*Problem](err); {
	case errors.Is(err, ErrNotServed):
		w.problem = waiting(ReasonWaiting, "%s: %s %s is not served; install its CRD", w.Ref, w.Ref.APIVersion, w.Ref.Kind)
	case errors.Is(err, ErrGone):
		w.problem, w.gone = waiting(ReasonWaiting, "%s: %v", w.Ref, err), true
	case known && problem.Reason != ReasonNotGranted && problem.Reason != ReasonPluginFailed:
		if w.problem = problem; problem.Reason == ReasonUnreachable || problem.Reason == ReasonForbidden {
			p.goBlind(problem)
		}
	case err != nil:
		return nil, err
	}
	p.decided[wanted.Ref] = w
	return w, nil
}

func (p *Pass) checkOptions(w *write) error {
	var fault string
	switch {
	case !slices.Contains([]abi.Create{abi.CreateAlways, abi.CreateOnce, abi.CreateNever}, w.Create):
		fault = "an unknown value of create"
	case w.holds() && (w.Holder.Prefix == "" || len(validation.IsQualifiedName(w.Holder.Prefix+w.Holder.Name)) > 0):
		fault = "a holder that is no valid finalizer or label: " + w.Holder.Prefix + w.Holder.Name
	case len(w.Data) > 0 && !object.IsSecret(w.Ref.APIVersion, w.Ref.Kind):
		fault = "references, which only a Secret takes"
	case p.Kind.Finalizer == "" && !w.unrecorded():
		fault = "no finalizer on its parent to tear it down by"
	default:
		return nil
	}
	return stalled(ReasonPluginFailed, "plugin %q declares %s with %s", p.Plugin.Name, w.Ref, fault)
}

// desired keeps, of what a plugin declared, what is its to set.
func (p *Pass) desired(ref abi.Ref, raw []byte) (*object.Object, error) {
	declared, err := object.Decode(raw)
	if err == nil {
		_, err = object.Map(raw) // a number may be out of range
	}
	if err != nil {
		return nil, stalled(ReasonPluginFailed, "plugin %q declares %s as something that is not an object", p.Plugin.Name, ref)
	}
	declared = declared.Without(inventory.IsRecord)
	declared.APIVersion, declared.Kind = ref.APIVersion, ref.Kind
	declared.Meta = object.Meta{Name: ref.Name, Namespace: ref.Namespace, Labels: declared.Labels, Annotations: declared.Annotations, Finalizers: declared.Finalizers}
	if declared.Get("status").Exists() {
		declared = declared.With("status", nil)
	}
	return declared, nil
}

func (p *Pass) compare(ctx context.Context, w *write) (err error) {
	if !w.Retain && !w.guest() || w.Recreate {
		if err := p.granted(plugin.Delete, w.Ref); err != nil {
			return err
		}
	}
	if w.Ref == p.self && !w.guest() {
		return stalled(ReasonPluginFailed, "plugin %q declares its own parent without CreateNever", p.Plugin.Name)
	}
	if w.desired, err = p.desired(w.Ref, w.Object); err != nil {
		return err
	}
	if w.live, err = p.get(ctx, w.Ref); err != nil {
		return err
	}
	_, w.ours = p.owner.MarkOn(w.live)
	if w.live != nil && w.unrecorded() {
		return nil
	}
	if err := p.claimable(w); err != nil {
		return err
	}
	if w.desired.IsSecret() {
		if err := p.planSecret(ctx, w); err != nil {
			return err
		}
	} else if w.desired.Body != nil || len(w.desired.Labels)+len(w.desired.Annotations)+len(w.desired.Finalizers) > 0 {
		w.hash = inventory.Hash(object.Encode(w.desired))
	}

	w.needed = p.differs(w)
	if w.drift != "" && p.Contested {
		return waiting(ReasonContested, "%s keeps changing %s of %s; Tenon puts it back only after a pause: stop that, or leave the field out of the plugin",
			w.live.Rival(), w.drift, w.Ref)
	}
	if !w.needed && !p.Audit {
		return nil
	}
	if err := p.mayPlace(ctx, w); err != nil {
		return err
	}
	return p.mayApply(ctx, w)
}

// claimable checks that the live object is one that this parent may write.
func (p *Pass) claimable(w *write) error {
	if w.live == nil {
		if w.Create == abi.CreateNever {
			return waiting(ReasonWaiting, "%s does not exist", w.Ref)
		}
		return nil
	}
	owner := w.live.Annotations[inventory.OwnerKey]
	switch {
	case w.live.Deleting() && !w.guest() && !p.standing(w):
		return waiting(ReasonWaiting, "%s is being deleted", w.Ref)
	case w.Create == abi.CreateNever, owner == p.owner.Name, w.holds() && (owner == p.owner.Plugin || owner == "" && w.ours):
		return nil
	case owner != "":
		return stalled(ReasonConflict, "%s belongs to %s: use another name, or delete that first", w.Ref, owner)
	case w.Adopt || control(p.Parent, AdoptKey) != "":
		w.adopting = true
		return nil
	}
	return stalled(ReasonConflict, "%s exists and was not made for this %s: delete it, or take it over with the annotation %s: \"true\"",
		w.Ref, p.Parent.Kind, AdoptKey)
}

func (p *Pass) standing(w *write) bool {
	return w.holds() && slices.Contains(inventory.Holders(w.live, w.Holder), w.Holder.Prefix+w.Holder.Name)
}

// marked returns the object to apply, with its marks and holders, and the field manager for it.
func (p *Pass) marked(w *write) (*object.Object, string) {
	o := *w.desired
	if w.live != nil && w.Create == abi.CreateOnce {
		o = object.Object{APIVersion: o.APIVersion, Kind: o.Kind, Meta: object.Meta{Name: o.Name, Namespace: o.Namespace}}
	}
	o.Labels, o.Annotations = cloned(o.Labels), cloned(o.Annotations)
	mark := inventory.Mark{Hash: w.hash, Retain: w.Retain, Background: w.Background, Holder: w.Holder}
	if w.Create == abi.CreateOnce {
		mark.Hash = ""
	}
	manager := p.owner.Manager("")
	switch {
	case w.unrecorded():
	case w.guest():
		o.Annotations[p.owner.ShareKey()], manager = mark.String(), p.owner.GuestManager()
	case w.holds():
		// All holders write under one manager, each repeating the others' claims
		// at the version read. A holder that leaves then takes no field with it.
		manager = p.owner.Manager("shared")
		maps.Copy(o.Annotations, inventory.HolderMarks(w.live, w.Holder))
		if mark.Hash != "" {
			o.Annotations[inventory.AppliedKey+"."+p.owner.Plugin], mark.Hash = mark.Hash, ""
		}
		o.Annotations[p.owner.ShareKey()] = mark.String()
		if w.Create != abi.CreateNever || w.live != nil && w.live.Annotations[inventory.OwnerKey] == p.owner.Plugin {
			o.Annotations[inventory.OwnerKey] = p.owner.Plugin
		}
		holders := append(inventory.Holders(w.live, w.Holder), w.Holder.Prefix+w.Holder.Name)
		if w.Holder.Label {
			for _, holder := range holders {
				o.Labels[holder] = "true"
			}
		} else {
			o.Finalizers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Finalizers, holders))))
		}
	default:
		o.Annotations[inventory.OwnerKey], o.Annotations[inventory.AppliedKey] = p.owner.Name, mark.String()
	}
	switch {
	case w.Create != abi.CreateOnce:
	case w.live == nil:
		// A manager that never applies again, so that no later apply prunes these fields.
		manager = p.owner.Manager("initial")
	default:
		// One that has never had fields, so that it prunes none.
		manager = p.owner.Manager("marks")
	}
	return &o, manager
}

func cloned(m map[string]string) map[string]string {
	clone := make(map[string]string, len(m)+2)
	maps.Copy(clone, m)
	return clone
}

// differs reports whether a write is needed, with no request to the server: the
// mark's hash says whether the plugin changed its mind, and managedFields
// whether anyone else changed the object.
func (p *Pass) differs(w *write) bool {
	if w.live == nil {
		return true
	}
	want, manager := p.marked(w)
	shared := inventory.AppliedKey + "." + p.owner.Plugin
	if w.holds() && w.Create != abi.CreateOnce && want.Annotations[shared] != w.live.Annotations[shared] || w.secret.renews() {
		return true
	}
	for key, value := range want.Annotations {
		if held, ok := w.live.Annotations[key]; inventory.IsRecord(key) && (!ok || held != value) {
			return true
		}
	}
	owned := w.live.Owned(manager, "")
	if w.secret.changed(owned.Field("data")) {
		return true
	}
	w.drift = drift(want, w.live, owned)
	return w.drift != ""
}

func drift(want, live *object.Object, owned object.Fields) string {
	metadata := owned.Field("metadata")
	for field, pair := range map[string][2]map[string]string{"labels": {want.Labels, live.Labels}, "annotations": {want.Annotations, live.Annotations}} {
		for key, value := range pair[0] {
			if held, ok := pair[1][key]; (!ok || held != value) && metadata.Field(field).Field(key) == nil {
				return "metadata"
			}
		}
	}
	if slices.ContainsFunc(want.Finalizers, func(f string) bool { return !slices.Contains(live.Finalizers, f) }) && !live.Deleting() {
		return "metadata"
	}
	body, _ := object.Map(want.Body) // Decode has checked it
	liveBody := sync.OnceValue(func() any { m, _ := object.Map(live.Body); return m })
	if owned == nil {
		owned = object.Fields{".": nil}
	}
	path, _ := owned.Drift(body, liveBody)
	return strings.TrimPrefix(path, ".")
}

// mayPlace holds a new holder of a kind that the plugin places on to tenon.schedule.
func (p *Pass) mayPlace(ctx context.Context, w *write) error {
	if p.Audit && p.places(w.Ref) && p.standing(w) {
		found := len(p.outcome.Findings)
		if p.schedule(ctx, w.live, w.Ref.Target, false, len(inventory.Holders(w.live, w.Holder))-1); len(p.outcome.Findings) > found {
			p.outcome.Findings[found].Standing = true
		}
	}
	if !w.holds() || !p.places(w.Ref) || p.standing(w) || p.approved[w.key] || p.restores(w) {
		return nil
	}
	if err := p.takeTurn(); err != nil {
		return err
	}
	place := w.live
	if place == nil {
		place = w.desired
	}
	if verdict := p.schedule(ctx, place, w.Ref.Target, w.live == nil, len(inventory.Holders(w.live, w.Holder))); len(verdict.Deny) > 0 {
		return stalled(ReasonDenied, "placing on %s is denied: %s", w.Ref, strings.Join(verdict.Deny, "; "))
	}
	return nil
}

// restores reports whether a write puts back a claim that once stood. An entry
// does not show that, since it can be forged: it takes the mark on the object
// or, when that went with the object, its name in the parent's status.
func (p *Pass) restores(w *write) bool {
	if _, recorded := p.record.Entries[w.key]; !recorded {
		return false
	}
	mark, _ := p.owner.MarkOn(w.live)
	_, weighed := p.approved[w.key]
	return mark.Holds() || !weighed && strings.Contains(p.Parent.Get("status").Raw, string(object.Encode(w.Ref.Name)))
}

func (p *Pass) mayApply(ctx context.Context, w *write) error {
	question := policy.Apply{Target: policyName(w.Ref.Target), Existing: forPolicy(w.live), Adopting: w.adopting}
	shown := w.desired
	if w.secret != nil {
		question.Sources, shown = w.secret.sources, w.secret.outline(shown)
	}
	question.Object = object.Encode(shown)
	if why := p.judge("apply", w.Ref, p.asker.Apply(ctx, question)); why != "" && w.needed {
		return stalled(ReasonDenied, "%s is denied: %s", w.Ref, why)
	}
	return nil
}
