package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Record is what one plugin has stored on a parent.
type Record struct {
	inventory.Owner
	inventory.Inventory
	// Err says why the inventory cannot be read.
	Err error
}

// Records returns a parent's inventories, sorted by plugin.
func (p Parent) Records() (records []Record) {
	for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
		if plugin, ok := strings.CutPrefix(key, inventory.Prefix); ok {
			r := Record{Owner: inventory.OwnerOf(plugin, p.Ref())}
			if r.Inventory, r.Err = inventory.Decode(p.Annotations[key]); r.Err != nil {
				r.Entries, r.Err = nil, fmt.Errorf("annotation %s cannot be read: %w", key, r.Err)
			}
			records = append(records, r)
		}
	}
	return records
}

// Locate returns the complete Ref of an entry.
func (p Parent) Locate(entry inventory.Entry) abi.Ref {
	entry.Target = cmp.Or(entry.Target, p.Home)
	return entry.Ref
}

// Child reads the object of an entry, and returns nil if it or its target is
// gone. Whoever can edit the parent can write an entry, so only the mark on the
// object shows that it is the parent's.
func (f *Finder) Child(ctx context.Context, p Parent, entry inventory.Entry) (*object.Object, error) {
	ref := p.Locate(entry)
	if !engine.MayRedirect(ref.Target, p.Home) {
		return nil, errors.New("only a target with a kubeconfig Secret takes another server")
	}
	live, err := f.Get(ctx, ref)
	if err == nil || absent(err) || f.gone(ctx, ref.Target.Anchor) {
		return live, nil
	}
	if ref.Target.Connection != "" {
		err = fmt.Errorf("%w (--config names the connections)", err)
	}
	return nil, err
}

func absent(err error) bool {
	return errors.Is(err, engine.ErrNotServed) || errors.Is(err, engine.ErrGone)
}

func (f *Finder) gone(ctx context.Context, a abi.Anchor) bool {
	ref := abi.Ref{Target: hosting.Target, APIVersion: a.APIVersion, Kind: a.Kind, Namespace: a.Namespace, Name: a.Name}
	if object.Validate(ref, true) != nil {
		return false
	}
	live, err := f.Get(ctx, ref)
	return absent(err) || err == nil && (live == nil || a.UID != "" && live.UID != a.UID)
}
