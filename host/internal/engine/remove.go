package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// delete is the one door through which an object is deleted. It returns what remains of it.
func (e *execution) delete(ctx context.Context, allowed *permit) (*object.Object, *Problem) {
	left, err := e.server.Delete(ctx, e.world(allowed.Ref), allowed.uid, allowed.version)
	if err != nil && !apierrors.IsNotFound(err) && !absent(err) {
		return nil, e.failed("delete", allowed.Ref, err)
	}
	e.wrote(allowed.Ref, left)
	return left, nil
}

// tearDown deletes what is on record, and then lets the parent go.
func (e *execution) tearDown(ctx context.Context) {
	if !e.fulfilRequests(ctx) {
		return
	}
	// What the finalize step decided must outlast it: what it read may be torn down next.
	record := e.record
	if e.result != nil && slices.ContainsFunc(e.removals, func(r removal) bool { return !r.done }) {
		record.Entries, record.Finalized = maps.Clone(record.Entries), true
		for _, r := range e.removals {
			entry := record.Entries[r.key]
			entry.Retain = r.Retain
			record.Entries[r.key] = entry
		}
		if !e.store(ctx, record) {
			return
		}
	}
	e.removeWaves(ctx, record)
}

// removeWaves lets go of objects from the last wave down, each wave once the
// one above is gone, and takes them off the record.
func (e *execution) removeWaves(ctx context.Context, record inventory.Inventory) {
	if len(e.removals) > 0 {
		record.Entries = maps.Clone(record.Entries)
	}
	blocked, dropped, remote := false, false, false
	for wave := range e.wavesDown() {
		if !blocked || e.passesBlockedWaves() {
			// This wave may hold the way to another target, whose entries could then never be checked.
			if remote && slices.ContainsFunc(wave, func(r removal) bool { return !r.done }) {
				if !e.store(ctx, record) {
					return
				}
				remote = false
			}
			blocked = !e.each(len(wave), func(i int) *Problem {
				problem := e.remove(ctx, wave[i])
				wave[i].done = problem == nil
				return problem
			})
		}
		for _, r := range wave {
			if r.done {
				delete(record.Entries, r.key)
				dropped, remote = true, remote || r.Target != abi.Target{}
			}
		}
	}
	switch {
	case e.mode >= tearingDown && len(record.Entries) == 0:
		e.letGo(ctx)
	case dropped:
		e.store(ctx, record)
	}
}

// remove returns why the entry has to stay on record, or nil.
func (e *execution) remove(ctx context.Context, r removal) (problem *Problem) {
	if r.done || r.problem != nil {
		return r.problem
	}
	if r.unmark != nil {
		if _, err := e.server.Patch(ctx, e.world(r.Ref), e.owner.Manager("parent"), r.unmark); err != nil && !apierrors.IsNotFound(err) {
			return e.failed("release", r.Ref, err)
		}
		e.locked(func() { e.outcome.tell("Orphaned", r.Ref) })
		return nil
	}
	live := e.current(r.key, r.live)
	if live != nil && r.permit != nil && !live.Deleting() {
		// The last holder deletes before it releases, and only if it is still the last.
		if live, problem = e.delete(ctx, r.permit); problem != nil {
			return problem
		}
	}
	awaited := r.awaits(live)
	if live != nil && r.mark.Shared {
		var err error
		if live, err = e.release(ctx, r, live, awaited); err != nil {
			return e.failed("release", r.Ref, err)
		}
	}
	// A Namespace is held by its spec, and a Pod by its grace period.
	if !awaited || live == nil || r.mark.Shared && len(live.Finalizers) == 0 && live.Kind != "Namespace" {
		return nil
	}
	if problem = waiting(ReasonDeleting, "%s is being deleted", r.Ref); len(live.Finalizers) > 0 {
		problem.Message += ", and waits for its finalizers " + strings.Join(live.Finalizers, ", ")
	}
	return problem
}

// release takes this parent's fields or claim off a shared object. The mark
// stays on one that is awaited, to show that the wait is this parent's.
func (e *execution) release(ctx context.Context, r removal, live *object.Object, awaited bool) (released *object.Object, err error) {
	if !r.mark.Holds() && live.Owned(e.owner.GuestManager(), "") != nil {
		nothing := object.Object{APIVersion: r.APIVersion, Kind: r.Kind, Meta: object.Meta{Namespace: r.Namespace, Name: r.Name, UID: live.UID}}
		if live, err = e.server.Apply(ctx, e.world(r.Ref), Apply{Object: &nothing, Manager: e.owner.GuestManager()}); err != nil {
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

// fulfilRequests reports whether all of them were carried out.
func (e *execution) fulfilRequests(ctx context.Context) bool {
	return e.each(len(e.requests), func(i int) *Problem { return e.fulfil(ctx, e.requests[i]) })
}

func (e *execution) fulfil(ctx context.Context, r request) (problem *Problem) {
	live := e.current(inventory.KeyOf(r.Ref), r.live)
	if r.problem != nil || live == nil {
		return r.problem
	}
	if r.permit != nil {
		if live, problem = e.delete(ctx, r.permit); problem != nil {
			return problem
		}
		e.locked(func() { e.outcome.tell("Deleted", r.Ref) })
	}
	if live != nil {
		if _, err := e.strip(ctx, r.Ref, live, r.strip); err != nil {
			return e.failed("update", r.Ref, err)
		}
	}
	return nil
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
