package loader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// Snapshot is what Run would give a host now.
type Snapshot struct {
	// Rollouts are sorted by name.
	Rollouts    []controller.Rollout
	Policies    *policy.Set
	PolicyFiles policy.Files
	Warnings    []string
}

// Load takes a Snapshot, with the Plugins and Policies that reader has. What
// Run would report and pass over is an error here, unless a host has refused it already.
func Load(ctx context.Context, session *target.Session, reader engine.Reader, c config.Config, options Options) (*Snapshot, error) {
	objects := map[string][]*object.Object{}
	for _, kind := range []string{"Plugin", "Policy"} {
		if options.Objects {
			found, err := reader.List(ctx, abi.Ref{Target: hosting, APIVersion: APIVersion, Kind: kind}, nil)
			if objects[kind] = found; err != nil && !errors.Is(err, engine.ErrNotServed) {
				return nil, fmt.Errorf("list the %s objects: %w", kind, err)
			}
		}
	}
	s := new(Snapshot)
	if err := s.loadPolicies(options.PolicyDir, objects["Policy"]); err != nil {
		return nil, err
	}
	return s, s.loadPlugins(ctx, session, c, options, objects["Plugin"])
}

// inForce returns the spec that a host goes by: the accepted one, once it has
// made up its mind about this generation. That may be none.
func (s *Snapshot) inForce(o *object.Object) string {
	is := func(condition string) bool {
		return o.Get(`status.conditions.#(type=="`+condition+`").status`).Str == "True"
	}
	if o.Get("status.observedGeneration").Int() != o.Generation || !is("Ready") && !is("Stalled") {
		return o.Get("spec").Raw
	}
	if is("Stalled") {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s %s is stalled: going by the last version that a host accepted, if any", o.Kind, o.Name))
	}
	return o.Get("status.accepted").Raw
}

func (s *Snapshot) loadPolicies(dir string, objects []*object.Object) (err error) {
	if s.PolicyFiles, err = readFolder(dir); err != nil {
		return err
	}
	var doubts []string
	for _, o := range objects {
		spec := s.inForce(o)
		if maps.Copy(s.PolicyFiles, PolicyFiles(o.Name, spec)); spec == "" && o.Get("spec").Exists() {
			doubts = append(doubts, neverCompiled(o.Name))
		}
	}
	set, err := policy.Compile(s.PolicyFiles)
	if err == nil {
		s.Policies = set.Doubting(doubts)
	}
	return err
}

func (s *Snapshot) loadPlugins(ctx context.Context, session *target.Session, c config.Config, options Options, objects []*object.Object) (err error) {
	var files []*catalog.Revision
	if options.PluginDir != "" {
		if files, err = catalog.OpenDir(options.PluginDir, options.CacheDir); err != nil {
			return err
		}
	}
	var manifests []*plugin.Manifest
	known := map[string]bool{}
	for _, o := range objects {
		known[o.Name] = true
		spec := s.inForce(o)
		if spec == "" {
			continue
		}
		rollout, err := pullRollout(ctx, session, c, o.Name, spec, options.CacheDir)
		if err != nil {
			return fmt.Errorf("%s %s: %w", o.Kind, o.Name, err)
		}
		s.Rollouts, manifests = append(s.Rollouts, rollout), append(manifests, &rollout.Stable.Manifest)
	}
	for _, revision := range files {
		switch manifests = append(manifests, &revision.Manifest); {
		case known[revision.Name]:
			s.Warnings = append(s.Warnings, fmt.Sprintf("the Plugin object %s wins over the file of that plugin", revision.Name))
		case len(options.Only) == 0 || slices.Contains(options.Only, revision.Name):
			p, err := configure(revision, c.For(&revision.Manifest))
			if err != nil {
				return err
			}
			s.Rollouts, known[p.Name] = append(s.Rollouts, controller.Rollout{Stable: p}), true
		}
	}
	for _, name := range options.Only {
		if !known[name] {
			return fmt.Errorf("--only names %q, and there is no such plugin", name)
		}
	}
	if unused := c.Unused(manifests); len(unused) > 0 {
		s.Warnings = append(s.Warnings, "no plugin takes these keys of the configuration: "+strings.Join(unused, ", "))
	}
	slices.SortFunc(s.Rollouts, func(a, b controller.Rollout) int { return strings.Compare(a.Stable.Name, b.Stable.Name) })
	return nil
}

func pullRollout(ctx context.Context, session *target.Session, c config.Config, name, text, cacheDir string) (rollout controller.Rollout, _ error) {
	var spec Spec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return rollout, fmt.Errorf("spec: %w", err)
	}
	pull := func(artifact *Artifact) (*engine.Plugin, error) {
		revision, err := spec.Pull(ctx, session, artifact, cacheDir)
		switch {
		case err != nil:
			return nil, err
		case revision.Name != name:
			return nil, fmt.Errorf("%s is the plugin %q: give the Plugin that name", artifact.Image, revision.Name)
		case spec.Config != nil:
			return configure(revision, spec.Config)
		}
		return configure(revision, c.For(&revision.Manifest))
	}
	rollout = controller.Rollout{Selector: spec.Canary.Selector, Identity: spec.Identity(), Force: spec.Force}
	var err error
	if rollout.Stable, err = pull(&spec.Artifact); err == nil && spec.Canary.Image != "" {
		rollout.Canary, err = pull(&spec.Canary.Artifact)
	}
	return rollout, err
}

// configure refuses a configuration that is wrong. That one is missing is for the plugin's parents to say.
func configure(revision *catalog.Revision, configuration []byte) (*engine.Plugin, error) {
	p, err := revision.Configure(configuration)
	if err == nil && p.ConfigError != nil && configuration != nil {
		return nil, fmt.Errorf("the configuration of plugin %q: %w", p.Name, p.ConfigError)
	}
	return p, err
}
