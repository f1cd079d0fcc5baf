// Package render runs the engine on objects in memory until nothing changes.
package render

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// MaxRounds is how often each parent runs before the world counts as restless.
const MaxRounds = 100

// Renderer is a world with the plugins that act on it. Its fields, and the
// world's time, may change between calls of Settle.
type Renderer struct {
	World       *memory.World
	Config      config.Config
	Policies    *policy.Set
	AssumeReady bool

	plugins []*catalog.Revision
	kinds   []*kind
}

// New returns a Renderer with an empty world. It compiles nothing.
func New(plugins []*catalog.Revision, policies *policy.Set, now time.Time) *Renderer {
	r := &Renderer{World: memory.New(now), Policies: policies, plugins: plugins}
	for _, p := range plugins {
		for _, crd := range p.CRDs {
			r.define(crd.Object, true)
		}
	}
	return r
}

// Report is what came of Settle.
type Report struct {
	// Parents are in the order of their first pass.
	Parents []Result
	// Changes are the engine's writes, in order.
	Changes []memory.Change
	// Elsewhere names objects of a parent's kind that are not where such parents live.
	Elsewhere []string
}

// Result is a parent's last pass, with the Events and the Log of all its passes.
type Result struct {
	Plugin *engine.Plugin
	Ref    abi.Ref
	engine.Outcome
}

// Settle runs every parent, again and again, until none of them writes.
func (r *Renderer) Settle(ctx context.Context) (*Report, error) {
	s := &settling{Renderer: r, configured: map[string]*engine.Plugin{}, index: map[resultKey]int{}}
	r.World.Changes() // those so far are the caller's
	for round := 1; ; round++ {
		restless, err := s.round(ctx)
		switch {
		case err != nil:
			return nil, err
		case restless == "":
			return &s.report, nil
		case round == MaxRounds:
			return nil, fmt.Errorf("nothing settles: after %d passes, %s. A plugin must declare the same once its writes are made", MaxRounds, restless)
		}
	}
}

type settling struct {
	*Renderer
	configured map[string]*engine.Plugin
	index      map[resultKey]int
	report     Report
}

type resultKey struct {
	plugin string
	ref    abi.Ref
}

// round runs each parent once. It describes a pass that calls for another round, if there was one.
func (s *settling) round(ctx context.Context) (restless string, _ error) {
	s.report.Elsewhere = nil
	for _, found := range s.World.Objects() {
		for revision, kind := range s.reconcilers(found.Ref()) {
			in, err := s.input(ctx, revision, kind, found.Ref())
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return "", err
			}
			if in.Parent == nil {
				continue
			}
			outcome := engine.Prepare(ctx, s.World, in).Run(ctx, s.World)
			s.note(Result{in.Plugin, found.Ref(), outcome})
			changes := s.World.Changes()
			s.report.Changes = append(s.report.Changes, changes...)
			if len(changes) > 0 {
				restless = fmt.Sprintf("plugin %q still writes %s for %s", revision.Name, changes[0].Ref, found.Ref())
			} else if outcome.Again && restless == "" {
				restless = fmt.Sprintf("plugin %q still needs another pass for %s", revision.Name, found.Ref())
			}
		}
	}
	return restless, nil
}

// reconcilers yields the plugins that have an object's kind as a parent.
func (r *Renderer) reconcilers(ref abi.Ref) func(func(*catalog.Revision, plugin.Parent) bool) {
	return func(yield func(*catalog.Revision, plugin.Parent) bool) {
		for _, revision := range r.plugins {
			for _, kind := range revision.Parents {
				if kind.APIVersion == ref.APIVersion && kind.Kind == ref.Kind && !yield(revision, kind) {
					return
				}
			}
		}
	}
}

// Reconciles reports whether a plugin has that kind as a parent.
func (r *Renderer) Reconciles(ref abi.Ref) bool {
	for range r.reconcilers(ref) {
		return true
	}
	return false
}

// input prepares a pass. It has no Parent if the object is gone, or is not in its kind's home.
func (s *settling) input(ctx context.Context, revision *catalog.Revision, kind plugin.Parent, ref abi.Ref) (in engine.Input, err error) {
	p := s.configured[revision.Name]
	if p == nil {
		if p, err = revision.Configure(s.Config.For(&revision.Manifest)); err != nil {
			return in, err
		}
		s.configured[revision.Name] = p
	}
	in = engine.Input{
		Plugin: p, Kind: kind, Home: ref.Target, Policies: s.Policies, Now: s.World.Now, AssumeReady: s.AssumeReady, Simulated: true,
		RestoreWait: engine.DefaultRestoreWait,
	}
	// Without a configuration the home is not known, and the parent says why wherever it is.
	if p.ConfigError == nil || kind.Home == "" {
		home, err := config.HomeAt(p.Config, kind.Home)
		if err != nil {
			return in, fmt.Errorf("the configuration of plugin %q: %w", p.Name, err)
		}
		lives := home.String()
		if home.Export != "" {
			// Any workspace may have bound the export.
			home.Path, lives = cmp.Or(ref.Target.Path, home.Path), "kcp:CLUSTER"
		}
		if in.Home = home.Target; home.String() != ref.Target.String() || home.Export != "" && ref.Target.Path == "" {
			s.report.Elsewhere = append(s.report.Elsewhere, fmt.Sprintf("plugin %q looks for %s where the annotation %s is %q", p.Name, ref, TargetKey, lives))
			return in, nil
		}
	}
	if err := s.stampCluster(ctx, ref); err != nil {
		return in, err
	}
	s.World.Changes() // the stamp is kcp's write, not the plugin's
	in.Parent, err = s.World.Get(ctx, ref)
	return in, err
}

func (s *settling) note(last Result) {
	key := resultKey{last.Plugin.Name, last.Ref}
	i, seen := s.index[key]
	if !seen {
		i, s.index[key] = len(s.report.Parents), len(s.report.Parents)
		s.report.Parents = append(s.report.Parents, Result{})
	}
	before := s.report.Parents[i]
	for _, event := range last.Events {
		if !slices.Contains(before.Events, event) {
			before.Events = append(before.Events, event)
		}
	}
	if !strings.HasSuffix(before.Log, last.Log) {
		before.Log += last.Log
	}
	last.Events, last.Log, last.Trapped = before.Events, before.Log, before.Trapped || last.Trapped
	s.report.Parents[i] = last
}

// String sums up a parent in a line: "waiting: App prod/web: Waiting: ...".
func (r Result) String() string {
	line := fmt.Sprintf("%s: %s", r.State, r.Ref)
	if r.Problem != nil {
		line += fmt.Sprintf(": %s: %s", r.Problem.Reason, r.Problem.Message)
	}
	return line
}
