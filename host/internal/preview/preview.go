// Package preview runs the engine on live clusters, and keeps its writes in memory.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/loader"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// Preview is what would become of the live world. It is not safe for concurrent use.
type Preview struct {
	// Audit also asks policy about what needs no write.
	Audit       bool
	RestoreWait time.Duration
	// Focus, if set, is the one parent to run, with those that its passes write.
	Focus    abi.Ref
	Warnings []string

	live     *target.World
	config   config.Config
	snapshot *loader.Snapshot
	memory   *memory.World
	// changes has each object that is in memory, and order their first writes.
	changes map[identity]*Change
	order   []identity
	// defined has the kinds whose CRD the preview writes.
	defined map[identity]bool

	parents   []*parent
	byPlugin  map[string]map[identity]*parent
	recording *recording
	teardown  bool
}

// parent is the last pass of a parent.
type parent struct {
	render.Result
	// wrote says that one of its passes did.
	wrote    bool
	retained []engine.Finding
}

// New returns a Preview that changes nothing.
func New(live *target.World, now time.Time) *Preview {
	return &Preview{
		live: live, memory: memory.New(now),
		changes: map[identity]*Change{}, defined: map[identity]bool{}, byPlugin: map[string]map[identity]*parent{},
	}
}

func (p *Preview) warn(text string) {
	if !slices.Contains(p.Warnings, text) {
		p.Warnings = append(p.Warnings, text)
	}
}

// Settle runs the parents until none of them writes. Other controllers do
// nothing, except that they let go of what is deleted.
func (p *Preview) Settle(ctx context.Context) error {
	for round := 1; ; round++ {
		var restless string
		recorded := p.recording.size()
		for _, rollout := range p.snapshot.Rollouts {
			for _, source := range sourcesOf(rollout) {
				wrote, err := p.runAll(ctx, rollout, source)
				if err != nil {
					return err
				}
				restless = cmp.Or(restless, wrote)
			}
		}
		switch {
		case restless == "" && recorded == p.recording.size() && !p.finishDeletions(ctx):
			return nil
		case round >= render.MaxRounds:
			return fmt.Errorf("nothing settles: after %d passes, %s", round, restless)
		}
	}
}

func sourcesOf(rollout controller.Rollout) (sources []target.Source) {
	for source := range rollout.Sources() {
		sources = append(sources, source)
	}
	slices.SortFunc(sources, func(a, b target.Source) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return sources
}

func (p *Preview) runAll(ctx context.Context, rollout controller.Rollout, source target.Source) (restless string, _ error) {
	if !p.mayRun(rollout, source) {
		return "", nil
	}
	addresses, err := p.addresses(ctx, rollout, source)
	if err != nil {
		// A plugin whose home is down, or not there yet, disturbs no other.
		if source.Home.Host && !errors.Is(err, engine.ErrVersion) {
			return "", err
		}
		p.warn(fmt.Sprintf("plugin %q is left out: %v", rollout.Stable.Name, err))
	}
	kinds := rollout.Sources()[source]
	for _, address := range addresses {
		ref := abi.Ref{Target: source.HomeOf(address), APIVersion: source.APIVersion, Kind: source.Kind, Namespace: address.Namespace, Name: address.Name}
		if !p.inFocus(rollout, ref) && (!p.teardown || p.recording != nil) {
			continue
		}
		again, err := p.run(ctx, rollout, kinds, source, address, ref)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return "", err
		}
		if again {
			restless = fmt.Sprintf("plugin %q still writes for %s", rollout.Stable.Name, ref)
		}
	}
	return restless, nil
}

// addresses are those of the live parents, and of those that the preview makes.
// Behind an APIExport, only kcp could tell the address of a new one.
func (p *Preview) addresses(ctx context.Context, rollout controller.Rollout, source target.Source) ([]target.Address, error) {
	o := p.begin(rollout.Identity)
	defer o.session.End()
	addresses, err := o.session.Parents(ctx, source)
	if err != nil || source.Home.Export != "" {
		return addresses, err
	}
	written, err := p.memory.List(ctx, abi.Ref{Target: source.HomeOf(target.Address{}), APIVersion: source.APIVersion, Kind: source.Kind}, nil)
	for _, made := range written {
		if p.changes[identityOf(made.Ref(source.HomeOf(target.Address{})))].Before == nil && made.APIVersion == source.APIVersion {
			addresses = append(addresses, target.Address{Namespace: made.Namespace, Name: made.Name})
		}
	}
	return addresses, err
}

// run makes one pass, and reports whether it calls for another.
func (p *Preview) run(ctx context.Context, rollout controller.Rollout, kinds map[*engine.Plugin]plugin.Parent, source target.Source, address target.Address, ref abi.Ref) (bool, error) {
	o := p.begin(rollout.Identity)
	defer o.session.End()
	live, err := o.session.Parent(ctx, source, address)
	if o.touched(ref) && err == nil {
		live, err = o.Get(ctx, ref)
	}
	if live == nil {
		return false, err
	}
	revision := rollout.RevisionFor(live)
	kind, reconciles := kinds[revision]
	if !reconciles {
		return false, nil
	}
	in := engine.Input{
		Plugin: revision, Kind: kind, Parent: live, Home: ref.Target, Policies: p.snapshot.Policies,
		Now: p.memory.Now, Simulated: true, Audit: p.Audit, RestoreWait: p.RestoreWait,
	}
	p.memory.Changes() // those so far are not this pass's
	reader := &witness{Reader: p.recording.reader(ctx, o, in), changes: p.changes}
	pass := engine.Prepare(ctx, reader, in)
	if !p.inFocus(rollout, ref) && !reader.affected.Load() {
		pass.Discard()
		return false, nil
	}
	outcome := pass.Run(ctx, o)
	wrote := len(p.memory.Changes()) > 0

	if p.byPlugin[revision.Name] == nil {
		p.byPlugin[revision.Name] = map[identity]*parent{}
	}
	last := p.byPlugin[revision.Name][identityOf(ref)]
	if last == nil {
		last = new(parent)
		p.parents, p.byPlugin[revision.Name][identityOf(ref)] = append(p.parents, last), last
	}
	last.Result, last.wrote = render.Result{Plugin: revision, Ref: ref, Outcome: outcome}, last.wrote || wrote
	for _, finding := range outcome.Findings {
		// It is off the inventory after this pass.
		if finding.Verdict == "retain" && !slices.Contains(last.retained, finding) {
			last.retained = append(last.retained, finding)
		}
	}
	return wrote || outcome.Again, nil
}

// finishDeletions takes other controllers' finalizers off what the preview has
// deleted, so that a teardown shows all its waves. It reports whether there were any.
func (p *Preview) finishDeletions(ctx context.Context) (finished bool) {
	for _, change := range p.Changes(ctx) {
		o := change.After
		if o == nil || !o.Deleting() || change.Before != nil && change.Before.Deleting() {
			continue
		}
		if ours := slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return !p.isOurs(o, f) }); len(ours) < len(o.Finalizers) {
			released := *o
			released.Finalizers, finished = ours, true
			p.memory.Replace(change.Ref, &released)
		}
	}
	return finished
}

func (p *Preview) isOurs(o *object.Object, finalizer string) bool {
	for _, mark := range inventory.Claims(o) {
		if mark.Claim() == finalizer {
			return true
		}
	}
	for _, m := range o.ManagedFields {
		if strings.HasPrefix(m.Name, object.ManagerPrefix) && slices.Contains(o.Owned(m.Name, "").Field("metadata").Field("finalizers").Values(), finalizer) {
			return true
		}
	}
	// A parent that was not run has nobody to take its finalizer off.
	return slices.ContainsFunc(p.parents, func(run *parent) bool {
		return run.Ref.Kind == o.Kind && run.Ref.Namespace == o.Namespace && run.Ref.Name == o.Name &&
			slices.ContainsFunc(run.Plugin.Parents, func(kind plugin.Parent) bool { return kind.Finalizer == finalizer })
	})
}
