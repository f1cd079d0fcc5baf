// Package release takes Tenon's hold off parents and their objects, and deletes nothing.
//
// A parent is paused first, so that a host which is running leaves it alone. Its
// inventory goes last, so that a release which is cut short can be run again.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/lookup"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	manager = "tenon-release"
	// pausedValue tells whoever finds the annotation why it is there.
	pausedValue = "released"
	// A host that has not reported a pause by then is taken to be stopped.
	patience, poll = 3 * time.Second, 100 * time.Millisecond
)

// Release is one run of the command.
type Release struct {
	*lookup.Finder
	DryRun bool
	// Tell is called with what became of each object.
	Tell func(ref abi.Ref, outcome string)
	Warn func(error)

	// leaving holds the ShareKey of each parent of this run.
	leaving map[string]bool
}

// held reports whether an object has an inventory or one of Tenon's finalizers.
func held(o *object.Object) bool {
	return len(lookup.Parent{Object: o}.Records()) > 0 || len(ownFinalizers(o)) > 0
}

// All releases every parent in a namespace, or in all. It also clears the marks of parents that
// are gone, and the claims that earlier releases had to leave where their fellow holders have since gone.
func (r *Release) All(ctx context.Context, namespace string) error {
	found, err := r.Finder.All(ctx, namespace, func(o *object.Object) bool { return held(o) || inventory.IsMarked(o) })
	err = errors.Join(err, r.parents(ctx, slices.DeleteFunc(slices.Clone(found), func(p lookup.Parent) bool { return !held(p.Object) })))
	for _, p := range found {
		err = errors.Join(err, r.leftBehind(ctx, p))
	}
	return err
}

// One releases a parent, or an object that its parents have left behind.
func (r *Release) One(ctx context.Context, p lookup.Parent) error {
	return errors.Join(r.parents(ctx, []lookup.Parent{p}), r.leftBehind(ctx, p))
}

func (r *Release) leftBehind(ctx context.Context, p lookup.Parent) error {
	if !inventory.IsMarked(p.Object) {
		return nil
	}
	changed, err := r.edit(ctx, p.Ref(), r.reader(ctx, p), func(live *object.Object) (*inventory.Edit, error) {
		e := inventory.NewEdit(live)
		if inventory.LeftOver(live) {
			e.DropClaims()
		}
		if owner, gone := r.Deserted(ctx, live); gone {
			e.Unmark(owner, nil)
		}
		return e, nil
	})
	if changed {
		r.Tell(p.Ref(), "unmarked")
	}
	return err
}

// parents releases each of them. One that fails stays paused, and holds no other back.
func (r *Release) parents(ctx context.Context, parents []lookup.Parent) (err error) {
	r.leaving = map[string]bool{}
	strays, incomplete := r.Strays(ctx, parents)
	if incomplete != nil {
		r.Warn(incomplete)
	}
	var paused []lookup.Parent
	for _, p := range parents {
		if !held(p.Object) && len(strays[p.UID]) == 0 {
			continue
		}
		if failed := r.pause(ctx, p); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s is not released: %w", p.Ref(), failed))
			continue
		}
		paused = append(paused, p)
		for _, record := range p.Records() {
			r.leaving[record.ShareKey()] = true
		}
		for _, stray := range strays[p.UID] {
			r.leaving[stray.Owner.ShareKey()] = true
		}
	}
	r.awaitHost(ctx, paused)
	for _, p := range paused {
		var failed error
		for _, stray := range strays[p.UID] {
			failed = errors.Join(failed, r.unmark(ctx, stray.Ref(), stray.Owner, r.reader(ctx, stray.Parent)))
		}
		if failed == nil {
			failed = r.parent(ctx, p)
		}
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("%s is not released; run this again once that is put right: %w", p.Ref(), failed))
		}
	}
	return err
}

func (r *Release) pause(ctx context.Context, p lookup.Parent) error {
	_, err := r.edit(ctx, p.Ref(), r.reader(ctx, p), func(live *object.Object) (*inventory.Edit, error) {
		for _, record := range (lookup.Parent{Home: p.Home, Object: live}).Records() {
			if record.Err != nil {
				return nil, fmt.Errorf("%w; restore it, or remove it to leave the marks on its objects", record.Err)
			}
		}
		e := inventory.NewEdit(live)
		e.Set(engine.PausedKey, pausedValue)
		return e, nil
	})
	return err
}

// awaitHost lets the passes end that began before the pause, and could put marks
// back. A parent's passes run one at a time, so its condition Paused shows that.
func (r *Release) awaitHost(ctx context.Context, parents []lookup.Parent) {
	if r.DryRun {
		return
	}
	parents = slices.Clone(parents)
	for waiting := -1; waiting != len(parents) && len(parents) > 0; {
		waiting = len(parents)
		// While more parents answer, there is a host, and it is worth waiting for.
		_ = wait.PollUntilContextTimeout(ctx, poll, patience, true, func(context.Context) (bool, error) {
			parents = slices.DeleteFunc(parents, func(p lookup.Parent) bool {
				live, err := r.reader(ctx, p)()
				return err == nil && (live == nil || live.Get(`status.conditions.#(type=="Paused").status`).Str == "True")
			})
			return len(parents) == 0, nil
		})
	}
}

// reader reads the parent again. One of the same name that has taken its place is not it.
func (r *Release) reader(ctx context.Context, p lookup.Parent) func() (*object.Object, error) {
	return func() (*object.Object, error) {
		live, err := r.Get(ctx, p.Ref())
		if live != nil && live.UID != p.UID {
			return nil, errors.New("it was deleted and made again meanwhile")
		}
		return live, err
	}
}

func (r *Release) parent(ctx context.Context, p lookup.Parent) error {
	// An edit of the parent that comes between starts this again, with the inventory as it is then.
	done, err := r.edit(ctx, p.Ref(), r.reader(ctx, p), func(live *object.Object) (*inventory.Edit, error) {
		if !r.DryRun && !engine.Paused(live) {
			return nil, errors.New("the annotation " + engine.PausedKey + " was removed meanwhile")
		}
		p.Object = live
		e := inventory.NewEdit(live)
		e.DropFinalizers(ownFinalizers(live)...)
		var err error
		for _, record := range p.Records() {
			err = errors.Join(err, record.Err, r.children(ctx, p, record))
			e.Unmark(record.Owner, r.leaving)
			e.DropFinalizers(append(record.Declared, record.Finalizer)...)
			e.Drop(inventory.Prefix + record.Plugin)
		}
		return e, err
	})
	if done {
		r.Tell(p.Ref(), "released")
	}
	return err
}

func (r *Release) children(ctx context.Context, p lookup.Parent, record lookup.Record) (err error) {
	failedTargets := map[abi.Target]bool{}
	for _, entry := range record.Sorted() {
		ref := p.Locate(entry)
		if inventory.KeyOf(ref) == inventory.KeyOf(p.Ref()) || failedTargets[ref.Target] {
			continue
		}
		switch failed := r.unmark(ctx, ref, record.Owner, func() (*object.Object, error) { return r.Child(ctx, p, entry) }); {
		case failed == nil:
		case engine.Abandons(p.Object, entry.Target):
			r.Tell(ref, "abandoned, with its marks")
		case entry.Target != abi.Target{} && !apierrors.IsForbidden(failed):
			failedTargets[ref.Target] = true
			err = errors.Join(err, fmt.Errorf("%s: %w; to leave the marks there, set the annotation %s: %s", ref, failed, engine.AbandonKey, ref.Target))
		default:
			err = errors.Join(err, fmt.Errorf("%s: %w", ref, failed))
		}
	}
	return err
}

func (r *Release) unmark(ctx context.Context, ref abi.Ref, owner inventory.Owner, read func() (*object.Object, error)) error {
	var kept string
	changed, err := r.edit(ctx, ref, read, func(live *object.Object) (*inventory.Edit, error) {
		if home, ok := strings.CutPrefix(live.Annotations[inventory.OwnerKey], owner.Name+" "); ok {
			return nil, fmt.Errorf("its mark says that the parent lives on %q: use the hosting cluster, with the host's --config", home)
		}
		e := inventory.NewEdit(live)
		kept = e.Unmark(owner, r.leaving)
		return e, nil
	})
	if changed {
		r.Tell(ref, cmp.Or(kept, "unmarked"))
	}
	return err
}

// edit changes the metadata of the version that it read, and reports whether there was anything to change.
func (r *Release) edit(ctx context.Context, ref abi.Ref, read func() (*object.Object, error), plan func(*object.Object) (*inventory.Edit, error)) (changed bool, _ error) {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := read()
		if changed = false; live == nil {
			return err
		}
		e, err := plan(live)
		if err != nil {
			return err
		}
		patch := e.Patch()
		if patch != nil && !r.DryRun {
			err = r.Patch(ctx, ref, manager, patch)
		}
		if changed = patch != nil && err == nil; apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	return changed, err
}

// ownFinalizers returns the finalizers in Tenon's domain, other than other parents' claims.
func ownFinalizers(o *object.Object) []string {
	claims := slices.Collect(maps.Values(inventory.Claims(o)))
	return slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool {
		return !strings.HasPrefix(f, "tenon.dev/") || slices.ContainsFunc(claims, func(m inventory.Mark) bool { return m.Claim() == f })
	})
}
