package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// removeWaves lets go of objects from the last wave down, each wave once the
// one above is gone, and takes them off the record.
func (e *execution) removeWaves(ctx context.Context, record inventory.Inventory) {
	removals := slices.Clone(e.removals)
	slices.Reverse(removals)
	blocked, dropped, remote := false, false, false
	for wave := range runs(removals, func(r *removal) int { return r.Wave }) {
		if !blocked || e.result.Independent && !e.tearingDown {
			// This wave may hold the way to another target, whose entries could then never be checked.
			if remote && slices.ContainsFunc(wave, func(r *removal) bool { return !r.done }) {
				if !e.store(ctx, record) {
					return
				}
				remote = false
			}
			e.each(len(wave), func(i int) { e.remove(ctx, wave[i]) })
			for _, r := range wave {
				if !r.done {
					e.problems, blocked = append(e.problems, r.problem), true
				}
			}
		}
		for _, r := range wave {
			if r.done {
				delete(record.Entries, r.key)
				dropped, remote = true, remote || r.Target != abi.Target{}
			}
		}
	}
	switch {
	case e.tearingDown && len(record.Entries) == 0:
		e.letGo(ctx)
	case dropped:
		e.store(ctx, record)
	}
}

// remove leaves r either done or with a problem.
func (e *execution) remove(ctx context.Context, r *removal) {
	if r.done || r.problem != nil {
		return
	}
	live := e.current(r.key, r.live)
	if live != nil && r.reason != "" && !live.Deleting() {
		// The last holder deletes before it releases, and only if it is still the last.
		if live, r.problem = e.delete(ctx, r.Ref, live, r.mark.Shared); r.problem != nil {
			return
		}
	}
	awaited := live != nil && live.Deleting() && !r.mark.Background && !r.Retain && !r.mark.Retain &&
		(!r.mark.Shared || r.mark.Holds() && !r.sharedWithOthers())
	if live != nil && r.mark.Shared {
		var err error
		if live, err = e.release(ctx, r, live, awaited); err != nil {
			r.problem = e.failed("release", r.Ref, err)
			return
		}
	}
	// A Namespace is held by its spec, and a Pod by its grace period.
	if r.done = !awaited || live == nil || r.mark.Shared && len(live.Finalizers) == 0 && live.Kind != "Namespace"; !r.done {
		r.problem = waiting(ReasonDeleting, "%s is being deleted", r.Ref)
		if len(live.Finalizers) > 0 {
			r.problem.Message += ", and waits for its finalizers " + strings.Join(live.Finalizers, ", ")
		}
	}
}

func (e *execution) delete(ctx context.Context, ref abi.Ref, live *object.Object, exactly bool) (*object.Object, *Problem) {
	version := ""
	if exactly {
		version = live.ResourceVersion
	}
	left, err := e.writer.Delete(ctx, e.world(ref), live.UID, version)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, e.failed("delete", ref, err)
	}
	e.wrote(ref, left)
	return left, nil
}

// release takes this parent's fields or claim off a shared object. The mark
// stays on one that is awaited, to show that the wait is this parent's.
func (e *execution) release(ctx context.Context, r *removal, live *object.Object, awaited bool) (released *object.Object, err error) {
	if !r.mark.Holds() && live.Owned(e.owner.GuestManager(), "") != nil {
		nothing := object.Object{APIVersion: r.APIVersion, Kind: r.Kind, Meta: object.Meta{Namespace: r.Namespace, Name: r.Name, UID: live.UID}}
		if live, err = e.writer.Apply(ctx, e.world(r.Ref), Apply{Object: &nothing, Manager: e.owner.GuestManager()}); err != nil {
			return nil, err
		}
		e.wrote(r.Ref, live)
	}
	strip := claimOf(r.mark.Holder)
	if !awaited {
		strip.Annotations = []string{e.owner.ShareKey()}
	}
	return e.strip(ctx, r.Ref, live, strip)
}

func claimOf(holder abi.Holder) abi.Removal {
	claim := []string{holder.Prefix + holder.Name}
	if holder.Label {
		return abi.Removal{Labels: claim}
	}
	return abi.Removal{Finalizers: claim}
}

// fulfil carries out what the plugin asked for on an object that it read.
func (e *execution) fulfil(ctx context.Context, r *removal) {
	live := e.current(r.key, r.live)
	if r.problem == nil && r.reason != "" && live != nil {
		if live, r.problem = e.delete(ctx, r.Ref, live, true); r.problem == nil {
			e.mu.Lock()
			e.tell("Deleted", r.Ref)
			e.mu.Unlock()
		}
	}
	if r.problem == nil && live != nil {
		if _, err := e.strip(ctx, r.Ref, live, r.strip); err != nil {
			r.problem = e.failed("update", r.Ref, err)
		}
	}
	if r.problem != nil {
		e.note(r.problem)
	}
}

func (e *execution) strip(ctx context.Context, ref abi.Ref, live *object.Object, strip abi.Removal) (*object.Object, error) {
	after, changed := stripped(live, strip)
	if !changed {
		return live, nil
	}
	edited, err := e.edit(ctx, ref, live, map[string]any{
		"finalizers": after.Finalizers, "labels": nulls(strip.Labels), "annotations": nulls(strip.Annotations),
	})
	if err == nil {
		e.wrote(ref, edited)
	}
	return edited, err
}

func nulls(keys []string) map[string]any {
	patch := map[string]any{}
	for _, key := range keys {
		patch[key] = nil
	}
	return patch
}

func stripped(live *object.Object, strip abi.Removal) (after *object.Object, changed bool) {
	after = new(*live)
	after.Labels, after.Annotations = maps.Clone(live.Labels), maps.Clone(live.Annotations)
	maps.DeleteFunc(after.Labels, func(key, _ string) bool { return slices.Contains(strip.Labels, key) })
	maps.DeleteFunc(after.Annotations, func(key, _ string) bool { return slices.Contains(strip.Annotations, key) })
	after.Finalizers = slices.DeleteFunc(slices.Clone(live.Finalizers), func(f string) bool { return slices.Contains(strip.Finalizers, f) })
	size := func(o *object.Object) int { return len(o.Labels) + len(o.Annotations) + len(o.Finalizers) }
	return after, size(after) != size(live)
}

// takesOver reports whether a finalizer is that of the operator being replaced:
// one that tenon.dev/adopt lists or, if it lists none, one in the parent's API group.
func (p *Pass) takesOver(finalizer string, declared []string) bool {
	names := controlList(p.Parent, AdoptKey)
	if slices.Contains(declared, finalizer) || strings.HasPrefix(finalizer, "tenon.dev/") {
		return false
	}
	domain, _, _ := strings.Cut(finalizer, "/")
	group := p.self.Group()
	return slices.Contains(names, finalizer) || slices.Contains(names, domain) ||
		slices.Contains(names, "true") && group != "" && (domain == group || strings.HasSuffix(domain, "."+group))
}

// evict clears the former operator's hold on an adopted object. Its owner
// references would let the garbage collector delete it without asking policy.
func (e *execution) evict(ctx context.Context, w *write) (*object.Object, error) {
	ref, live, declared := w.Ref, w.live, w.desired.Finalizers
	if w.holds() {
		declared = slices.Concat(declared, inventory.Holders(live, w.Holder))
	}
	finalizers := slices.DeleteFunc(slices.Clone(live.Finalizers), func(f string) bool { return e.takesOver(f, declared) })
	owners := slices.DeleteFunc(slices.Clone(live.OwnerReferences), func(owner jsontext.Value) bool {
		return gjson.GetBytes(owner, "controller").Bool() || gjson.GetBytes(owner, "uid").Str == e.Parent.UID
	})
	if len(finalizers) == len(live.Finalizers) && len(owners) == len(live.OwnerReferences) {
		return live, nil
	}
	edited, err := e.edit(ctx, ref, live, map[string]any{"finalizers": finalizers, "ownerReferences": owners})
	if edited == nil {
		edited = live
	}
	return edited, err
}
