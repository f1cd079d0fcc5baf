package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// Stray is an object with a parent's mark that is not on that parent's inventory.
type Stray struct {
	Parent // the object, where it was found
	Owner  inventory.Owner
}

// Strays searches every kind for those of each parent, by the parent's UID. It
// looks on the parents' clusters, on the targets that their inventories name, and
// on the named connections. With an error, it returns those that it found.
func (f *Finder) Strays(ctx context.Context, parents []Parent) (strays map[string][]Stray, err error) {
	strays = map[string][]Stray{}
	var targets []abi.Target
	add := func(t abi.Target) {
		if t.Anchor = (abi.Anchor{}); !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	type listing struct{ share, kind, namespace, name string }
	recorded, plugins := map[listing]bool{}, map[string]bool{}
	for _, p := range parents {
		add(p.Home)
		for _, record := range p.Records() {
			plugins[record.Plugin] = true
			for _, entry := range record.Sorted() {
				// One cluster may be reached as several targets, so an entry counts on all.
				recorded[listing{record.ShareKey(), entry.Kind, entry.Namespace, entry.Name}] = true
				if t := p.Locate(entry).Target; engine.MayRedirect(t, p.Home) && !engine.Abandons(p.Object, entry.Target) {
					add(t)
				}
			}
		}
	}
	add(hosting.Target)
	for _, name := range f.Connections {
		add(abi.Target{Connection: name})
	}

	// A mark is found by its owner's name or by its annotation, for each plugin that may have made it.
	type owned struct {
		uid string
		inventory.Owner
	}
	owners, indexed, seen := map[string]owned{}, map[string]bool{}, map[string]bool{}
	index := func(plugin string) {
		for i := 0; i < len(parents) && plugin != "" && !indexed[plugin]; i++ {
			o := owned{parents[i].UID, inventory.OwnerOf(plugin, parents[i].Ref())}
			owners[o.Name], owners[o.ShareKey()] = o, o
		}
		indexed[plugin] = true
	}
	for plugin := range plugins {
		index(plugin)
	}
	for _, t := range targets {
		marked, failed := f.marked(ctx, t, parents)
		err = errors.Join(err, failed)
		for _, live := range marked {
			if seen[live.UID] {
				continue
			}
			seen[live.UID] = true
			name := inventory.OwnerName(live)
			plugin, _, _ := strings.Cut(name, " ")
			index(plugin)
			for _, key := range append(slices.Sorted(maps.Keys(live.Annotations)), name) {
				o, known := owners[key]
				mark, ours := o.MarkOn(live)
				// A controller may copy its object's annotations, as a Deployment's does, and a mark of the first release does not show that.
				if known && ours && !mark.Released && (mark.At != "" || mark.Shared || !live.Controlled()) &&
					live.UID != o.uid && !recorded[listing{o.ShareKey(), live.Kind, live.Namespace, live.Name}] {
					strays[o.uid] = append(strays[o.uid], Stray{Parent{t, live}, o.Owner})
				}
			}
		}
	}
	return strays, err
}

// marked returns the metadata of a target's objects that have anyone's mark.
// Where the user may not list a kind everywhere, it tries the parent's namespace.
func (f *Finder) marked(ctx context.Context, t abi.Target, parents []Parent) ([]*object.Object, error) {
	kinds, err := f.Direct.Kinds(ctx, config.Home{Target: t})
	found, errs := make([][]*object.Object, len(kinds)), make([]error, len(kinds))
	var scans errgroup.Group
	scans.SetLimit(8)
	for i, kind := range kinds {
		if !kind.Preferred || kind.Kind == "Event" {
			continue
		}
		scans.Go(func() error {
			note := func(_ target.Address, o *object.Object) {
				if inventory.IsMarked(o) {
					found[i] = append(found[i], o)
				}
			}
			failed := f.Scan(ctx, kind, "", note)
			if apierrors.IsForbidden(failed) && kind.Namespaced && len(parents) > 0 && parents[0].Namespace != "" {
				failed = f.Scan(ctx, kind, parents[0].Namespace, note)
			}
			if !apierrors.IsForbidden(failed) && !apierrors.IsNotFound(failed) {
				errs[i] = failed
			}
			return nil
		})
	}
	_ = scans.Wait() // each notes its own failure
	if err = cmp.Or(err, cmp.Or(errs...)); err != nil {
		err = fmt.Errorf("the search for strays on %s is incomplete: %w", t, err)
	}
	return slices.Concat(found...), err
}

// Deserted returns the owner of an object, if that is a parent which the server says does not exist.
func (f *Finder) Deserted(ctx context.Context, live *object.Object) (inventory.Owner, bool) {
	plugin, parent, ok := inventory.ParseOwner(inventory.OwnerName(live))
	if !ok {
		return inventory.Owner{}, false
	}
	found, err := f.Get(ctx, parent)
	return inventory.OwnerOf(plugin, parent), found == nil && err == nil
}
