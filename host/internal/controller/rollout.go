package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// Rollout says how a plugin is served.
type Rollout struct {
	Stable *engine.Plugin
	// Canary, if set, serves the parents that Selector matches.
	Canary   *engine.Plugin
	Selector abi.Selector
	// Identity is the user to act as on the hosting cluster, if not the host's own.
	Identity string
	// Force installs CRDs even if stored objects could lose fields.
	Force bool
	// Installed, if set, is called after each check of the CRDs, with what keeps
	// them from being served or with nil.
	Installed func(error)
}

// Serving is a Rollout in effect.
type Serving struct {
	Rollout
	// Replaced is closed once the passes of all earlier rollouts have ended.
	Replaced <-chan struct{}

	passes sync.WaitGroup
}

func (r *Rollout) revisions() []*engine.Plugin {
	if r.Canary != nil {
		return []*engine.Plugin{r.Stable, r.Canary}
	}
	return []*engine.Plugin{r.Stable}
}

// SourceOf returns where a plugin's parents of one kind live.
func SourceOf(p *engine.Plugin, kind plugin.Parent) (target.Source, error) {
	home, err := config.HomeAt(p.Config, kind.Home)
	return target.Source{Home: home, APIVersion: kind.APIVersion, Kind: kind.Kind}, err
}

// Sources maps each place that holds parents to how each revision treats them.
func (r *Rollout) Sources() map[target.Source]map[*engine.Plugin]plugin.Parent {
	sources := map[target.Source]map[*engine.Plugin]plugin.Parent{}
	for _, p := range r.revisions() {
		for _, kind := range p.Parents {
			source, err := SourceOf(p, kind)
			if err != nil {
				continue // Configure has reported it
			}
			if sources[source] == nil {
				sources[source] = map[*engine.Plugin]plugin.Parent{}
			}
			sources[source][p] = kind
		}
	}
	return sources
}

// RevisionFor returns the revision that serves a parent.
func (r *Rollout) RevisionFor(parent *object.Object) *engine.Plugin {
	if r.Canary != nil && r.Selector.Matches(parent.Labels) {
		return r.Canary
	}
	return r.Stable
}

// takes reports whether a parent is in this host's shard. Placement is never split.
func (h *Host) takes(p *engine.Plugin, parent *object.Object) bool {
	if len(p.Places) > 0 {
		return h.Shard == ""
	}
	return parent.Labels[ShardLabel] == h.Shard
}

// Try returns why next should not take over from current: its schema would lose
// stored fields, or it fails on a live parent where current does not. It writes nothing.
func (h *Host) Try(ctx context.Context, current, next Rollout) error {
	if h.policies.Load() == nil {
		return errors.New("there are no policies to try it with")
	}
	for _, p := range next.revisions() {
		if err := keepsFields(current.Stable, p); err != nil {
			return err
		}
	}
	before := current.Sources()
	if current.Stable.Digest == next.Stable.Digest && next.Canary == nil && current.Canary == nil {
		return nil
	}
	for source, kinds := range next.Sources() {
		listing := h.World.Begin(nil, target.Options{Identity: next.Identity})
		addresses, err := listing.Parents(ctx, source)
		for i := 0; i < len(addresses) && err == nil; i++ {
			err = h.tryParent(ctx, source, addresses[i], trial{&current, before[source]}, trial{&next, kinds})
		}
		if listing.End(); err != nil && !errors.Is(err, engine.ErrVersion) {
			return err
		}
	}
	return ctx.Err()
}

type trial struct {
	*Rollout
	kinds map[*engine.Plugin]plugin.Parent
}

func (h *Host) tryParent(ctx context.Context, source target.Source, address target.Address, current, next trial) error {
	session := h.World.Begin(nil, target.Options{Identity: next.Identity})
	defer session.End()
	parent, err := session.Parent(ctx, source, address)
	if parent == nil {
		return err
	}
	fault := func(t trial) *engine.Problem {
		p := t.RevisionFor(parent)
		kind, reconciles := t.kinds[p]
		if !reconciles {
			return nil
		}
		pass := engine.Prepare(ctx, session, engine.Input{
			Plugin: p, Kind: kind, Parent: parent, Home: source.HomeOf(address), Policies: h.policies.Load().Set, Now: time.Now(), RestoreWait: h.RestoreWait,
		})
		defer pass.Discard()
		return pass.Fault()
	}
	old := current.RevisionFor(parent)
	if _, had := current.kinds[old]; !had || old.Digest == next.RevisionFor(parent).Digest {
		return nil
	}
	if problem := fault(next); problem != nil && fault(current) == nil {
		return fmt.Errorf("it fails on %s, where the serving revision does not: %s", parent.Ref(source.HomeOf(address)), problem.Message)
	}
	return nil
}

func keepsFields(old, next *engine.Plugin) error {
	for _, crd := range next.CRDs {
		i := slices.IndexFunc(old.CRDs, func(other plugin.CRD) bool { return crdName(other.Object) == crdName(crd.Object) })
		if i < 0 {
			continue
		}
		if edits := schema.Breaking(old.CRDs[i].Object, crd.Object); len(edits) > 0 {
			return losesFields(crd.Object, edits)
		}
	}
	return nil
}

func crdName(crd []byte) string { return gjson.GetBytes(crd, "metadata.name").Str }

func losesFields(crd []byte, edits []string) error {
	return fmt.Errorf("its schema of %s could lose or refuse stored fields: %s", crdName(crd), strings.Join(edits[:min(len(edits), 5)], "; "))
}
