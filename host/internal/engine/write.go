package engine

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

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
	// evicted, if it differs from live, is the adopted object without the former operator's hold.
	evicted *object.Object
	// former is the claim that this parent has on the object, if that is not the one declared.
	former abi.Holder
	// gone says that the target no longer exists.
	gone   bool
	secret *secretPlan
	// immutable names the fields for whose sake the object is to be recreated, and permit lets it be deleted for that.
	immutable string
	permit    *permit
}

func (w write) holds() bool { return w.Holder != abi.Holder{} }

// unrecorded is an object that is only made sure of: it gets no mark and no entry.
func (w write) unrecorded() bool { return w.Create == abi.CreateOnce && w.Retain && !w.holds() }

// guest is a write of some fields to someone else's object.
func (w write) guest() bool { return w.Create == abi.CreateNever && !w.holds() }

// pending is a write that will be sent once its wave is reached.
func (w write) pending() bool { return w.needed && w.problem == nil }

func (w write) irreversible() bool {
	return w.pending() && (w.immutable != "" || w.evicted != nil || w.former != abi.Holder{})
}

// recreatable leaves out a shared object, whose holders' finalizers would keep it for ever.
func (w write) recreatable() bool {
	return w.Recreate && w.ours && w.Create != abi.CreateNever && (!w.holds() || w.Holder.Label)
}

// immutable is the server's refusal to change fields of an object.
type immutable struct{ uid, hash, fields string }

// decide compares a declared object with the live one and asks policy. An error
// is a fault of the plugin; what stops only this write is its problem.
func (o *observer) decide(ctx context.Context, wanted abi.Write) (*write, error) {
	wanted.Wave = 0
	if w := o.decided[wanted.Ref]; w != nil && reflect.DeepEqual(w.asked, wanted) {
		return w, nil
	}
	w := &write{Write: wanted, asked: wanted}
	if err := o.checkOptions(w); err != nil {
		return nil, err
	}
	var err error
	w.Ref, err = o.admit(ctx, plugin.Write, wanted.Ref, true)
	w.key = inventory.KeyOf(w.Ref)
	if err == nil {
		err = o.compare(ctx, w)
	}
	switch problem, known := errors.AsType[*Problem](err); {
	case errors.Is(err, ErrNotServed):
		w.problem = waiting(ReasonWaiting, "%s: %s %s is not served; install its CRD", w.Ref, w.Ref.APIVersion, w.Ref.Kind)
	case errors.Is(err, ErrGone):
		w.problem, w.gone = waiting(ReasonWaiting, "%s: %v", w.Ref, err), true
	case known && problem.Reason != ReasonNotGranted && problem.Reason != ReasonPluginFailed:
		if w.problem = problem; problem.Reason == ReasonUnreachable || problem.Reason == ReasonForbidden {
			o.goBlind(problem)
		}
	case err != nil:
		return nil, err
	}
	o.decided[wanted.Ref] = w
	return w, nil
}

func (s *scope) checkOptions(w *write) error {
	var fault string
	switch {
	case !slices.Contains([]abi.Create{abi.CreateAlways, abi.CreateOnce, abi.CreateNever}, w.Create):
		fault = "an unknown value of create"
	case w.holds() && (w.Holder.Prefix == "" || len(validation.IsQualifiedName(w.Holder.Prefix+w.Holder.Name)) > 0):
		fault = "a holder that is no valid finalizer or label: " + w.Holder.Prefix + w.Holder.Name
	case len(w.Data) > 0 && !object.IsSecret(w.Ref.APIVersion, w.Ref.Kind):
		fault = "references, which only a Secret takes"
	case s.Kind.Finalizer == "" && !w.unrecorded():
		fault = "no finalizer on its parent to tear it down by"
	default:
		return nil
	}
	return stalled(ReasonPluginFailed, "plugin %q declares %s with %s", s.Plugin.Name, w.Ref, fault)
}

// desired keeps, of what a plugin declared, what is its to set.
func (s *scope) desired(ref abi.Ref, raw []byte) (*object.Object, error) {
	declared, err := object.Decode(raw)
	if err == nil {
		_, err = object.Map(raw) // a number may be out of range
	}
	if err != nil {
		return nil, stalled(ReasonPluginFailed, "plugin %q declares %s as something that is not an object", s.Plugin.Name, ref)
	}
	declared = declared.Without(inventory.IsRecord)
	declared.APIVersion, declared.Kind = ref.APIVersion, ref.Kind
	declared.Meta = object.Meta{Name: ref.Name, Namespace: ref.Namespace, Labels: declared.Labels, Annotations: declared.Annotations, Finalizers: declared.Finalizers}
	if declared.Get("status").Exists() {
		declared = declared.With("status", nil)
	}
	return declared, nil
}

func (o *observer) compare(ctx context.Context, w *write) (err error) {
	if !w.Retain && !w.guest() || w.Recreate {
		if err := o.granted(plugin.Delete, w.Ref); err != nil {
			return err
		}
	}
	if w.Ref == o.self && !w.guest() {
		return stalled(ReasonPluginFailed, "plugin %q declares its own parent without CreateNever", o.Plugin.Name)
	}
	if w.desired, err = o.desired(w.Ref, w.Object); err != nil {
		return err
	}
	if w.live, err = o.get(ctx, w.Ref); err != nil {
		return err
	}
	if err := o.confirmUnrecorded(ctx, w); err != nil {
		return err
	}
	var mark inventory.Mark
	if mark, w.ours = o.owner.MarkOn(w.live); w.ours && mark.Holder != w.Holder {
		w.former = mark.Holder
	}
	if w.ours && w.holds() && w.live.Deleting() && mark.Stands(w.live) && mark.Holder.Prefix == w.Holder.Prefix {
		w.Holder, w.former = mark.Holder, abi.Holder{} // an object that is being deleted takes no new finalizer
	}
	if w.live == nil && w.irreplaceable() {
		if err := o.awaitRestore(w.Ref); err != nil {
			return err
		}
	}
	if w.live != nil && w.unrecorded() {
		return nil
	}
	if err := o.claimable(w); err != nil {
		return err
	}
	if w.desired.IsSecret() {
		if err := o.planSecret(ctx, w); err != nil {
			return err
		}
	} else if w.desired.Body != nil || len(w.desired.Labels)+len(w.desired.Annotations)+len(w.desired.Finalizers) > 0 {
		w.hash = inventory.Hash(object.Encode(w.desired))
	}

	w.needed = o.differs(w)
	if w.drift != "" && o.Contested {
		return waiting(ReasonContested, "%s keeps changing %s of %s; Tenon puts it back only after a pause: stop that, or leave the field out of the plugin",
			w.live.Rival(), w.drift, w.Ref)
	}
	if refused := o.immutable[w.key]; w.needed && w.recreatable() && refused.uid == w.live.UID && refused.hash == w.hash {
		w.immutable = refused.fields
	}
	if !w.needed && !o.Audit {
		return nil
	}
	if err := o.mayPlace(ctx, w); err != nil {
		return err
	}
	return o.mayApply(ctx, w)
}

// confirmUnrecorded makes sure of a mark that the inventory does not bear out.
// After etcd is restored, a cache may have one that the server has lost.
func (o *observer) confirmUnrecorded(ctx context.Context, w *write) error {
	if _, recorded := o.record.Entries[w.key]; recorded || w.unrecorded() {
		return nil
	} else if _, marked := o.owner.MarkOn(w.live); !marked {
		return nil
	}
	live, err := o.reader.Confirm(ctx, o.world(w.Ref))
	if err != nil {
		return o.unread(ctx, w.Ref, err)
	} else if _, marked := o.owner.MarkOn(live); !marked {
		return outdated
	}
	return nil
}

// claimable checks that the live object is one that this parent may write.
func (o *observer) claimable(w *write) error {
	if w.live == nil {
		if w.Create == abi.CreateNever {
			return waiting(ReasonWaiting, "%s does not exist", w.Ref)
		}
		return nil
	}
	owner := inventory.OwnerName(w.live)
	_, recorded := o.record.Entries[w.key]
	wiped := recorded && !w.live.Controlled()
	switch {
	case w.live.Deleting() && !w.guest() && !w.standing():
		return waiting(ReasonWaiting, "%s is being deleted", w.Ref)
	case w.Create == abi.CreateNever, owner == o.owner.Name, w.holds() && (owner == o.owner.Plugin || owner == "" && w.ours):
		return nil
	case owner != "":
		return stalled(ReasonConflict, "%s belongs to %s: use another name, or delete that first", w.Ref, owner)
	case wiped && o.remembers(w.live):
		w.drift = "metadata"
		return nil
	// Field managers name the plugin and not the parent, so that much proof makes it an adoption, which policy may refuse.
	case w.Adopt || control(o.Parent, AdoptKey) != "" || wiped && w.live.Annotations[inventory.OwnerKey] == "" && o.owner.Wrote(w.live):
		w.adopting, w.evicted = true, o.evict(w)
		return nil
	}
	return stalled(ReasonConflict, "%s exists and was not made for this %s: delete it, or take it over with the annotation %s: \"true\"",
		w.Ref, o.Parent.Kind, AdoptKey)
}

// standing is a claim that is already on the object.
func (w write) standing() bool {
	return w.holds() && slices.Contains(inventory.Holders(w.live, w.Holder), w.Holder.Prefix+w.Holder.Name)
}

// mayPlace holds a new holder of a kind that the plugin places on to tenon.schedule.
func (o *observer) mayPlace(ctx context.Context, w *write) error {
	if o.Audit && o.places(w.Ref) && w.standing() {
		found := len(o.judge.findings)
		if o.schedule(ctx, w.live, w.Ref.Target, false, len(inventory.Holders(w.live, w.Holder))-1); len(o.judge.findings) > found {
			o.judge.findings[found].Standing = true
		}
	}
	if !w.holds() || !o.places(w.Ref) || w.standing() || o.approved[w.key] || o.restores(w) {
		return nil
	}
	if err := o.takeTurn(); err != nil {
		return err
	}
	place := w.live
	if place == nil {
		place = w.desired
	}
	if verdict := o.schedule(ctx, place, w.Ref.Target, w.live == nil, len(inventory.Holders(w.live, w.Holder))); len(verdict.Deny) > 0 {
		return stalled(ReasonDenied, "placing on %s is denied: %s", w.Ref, strings.Join(verdict.Deny, "; "))
	}
	return nil
}

// restores reports whether a write puts back a claim that once stood. An entry
// does not show that, since it can be forged: it takes the mark on the object
// or, when that went with the object, its name in the parent's status.
func (o *observer) restores(w *write) bool {
	mark, _ := o.owner.MarkOn(w.live)
	if _, recorded := o.record.Entries[w.key]; !recorded {
		return mark.Stands(w.live) && !mark.Released
	}
	_, weighed := o.approved[w.key]
	return mark.Holds() || !weighed && strings.Contains(o.Parent.Get("status").Raw, string(object.Encode(w.Ref.Name)))
}

func (o *observer) mayApply(ctx context.Context, w *write) error {
	question := policy.Apply{Target: policyName(w.Ref.Target), Existing: forPolicy(w.live), Adopting: w.adopting}
	shown := w.desired
	if w.secret != nil {
		question.Sources, shown = w.secret.sources, w.secret.outline(shown)
	}
	question.Object = object.Encode(shown)
	if why := o.judge.note("apply", w.Ref, o.judge.Apply(ctx, question)); why != "" && w.needed {
		return stalled(ReasonDenied, "%s is denied: %s", w.Ref, why)
	}
	return nil
}
