// Package controller runs the engine on live clusters: a queue and workers for
// each plugin, with retries, leases, Events and metrics.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/target"
)

// ShardLabel gives a parent to the hosts of one shard.
const ShardLabel = "tenon.dev/shard"

// drainTimeout is how long a host that is stopping lets its passes go on.
const drainTimeout = 10 * time.Second

// Options configure a Host.
type Options struct {
	// Namespace holds the host's Leases and its ConfigMap, whose names start with Name.
	Namespace, Name string
	// Workers is the number of passes that each plugin runs at once.
	Workers int
	// Shard selects the parents with that value of ShardLabel.
	Shard string
	// LeaseDuration turns leader election on.
	LeaseDuration time.Duration
	// Recheck is how often a parent that policy holds or denies is asked about again.
	Recheck     time.Duration
	MaxTokenAge time.Duration
	// PolicyGrace is how long a delete must still pass the policies that a change has replaced.
	PolicyGrace time.Duration
	RestoreWait time.Duration
	Log         *slog.Logger
}

// Host runs plugins.
type Host struct {
	Options
	World *target.World

	// ctx outlives the signal to stop, so that passes can finish.
	ctx      context.Context
	cancel   context.CancelFunc
	hosting  *rest.Config
	policies atomic.Pointer[Policies]
	turns    engine.Turns
	records  *records
	started  atomic.Bool
	wasReady atomic.Bool
	electors sync.WaitGroup

	mu       sync.Mutex
	stopping bool
	runners  map[string]*runner
	leases   map[string]*Lease
}

// New returns a Host with no plugins. It writes nothing for a parent until it has policies.
func New(hosting *rest.Config, options Options) (*Host, error) {
	records, err := newRecords(hosting, options)
	if err != nil {
		return nil, err
	}
	h := &Host{Options: options, hosting: hosting, records: records, runners: map[string]*runner{}, leases: map[string]*Lease{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.World = target.NewWorld(h.ctx, hosting)
	registerWorld(h.World)
	return h, nil
}

// Serve starts a plugin, or replaces its rollout, and runs all its parents again.
func (h *Host) Serve(rollout Rollout) *Serving {
	h.mu.Lock()
	name := rollout.Stable.Name
	r := h.runners[name]
	if r == nil {
		r = newRunner(h, name)
		h.runners[name] = r
		if h.stopping {
			r.stop()
		}
	}
	h.mu.Unlock()
	return r.serve(rollout)
}

// Unload drops a plugin's code. Its objects stay, and a parent that is deleted is still torn down.
func (h *Host) Unload(last Rollout) *Serving {
	unloaded := *last.Stable
	unloaded.Guest, unloaded.Schema, unloaded.CRDs = nil, nil, nil
	return h.Serve(Rollout{Stable: &unloaded, Identity: last.Identity})
}

// Started says that all plugins have been given. Those that an earlier host
// ran, and that wanted accepts, are then served as unloaded.
func (h *Host) Started(ctx context.Context, wanted func(name string) bool) error {
	earlier, err := h.records.load(ctx)
	for _, rollout := range earlier {
		h.mu.Lock()
		_, served := h.runners[rollout.Stable.Name]
		h.mu.Unlock()
		if !served && wanted(rollout.Stable.Name) {
			h.Serve(rollout)
		}
	}
	h.started.Store(true)
	return err
}

// Policies are those in force, with the way to find out whether they still should be.
type Policies struct {
	*policy.Set
	// Confirm fails unless their sources, as of since or later, are as the loader knows them.
	Confirm func(ctx context.Context, since time.Time) error
}

// SetPolicies replaces the policies, and runs every parent again.
func (h *Host) SetPolicies(next Policies) {
	var before *policy.Set
	if last := h.policies.Load(); last != nil {
		before = last.Set
	}
	next.Set = next.After(before, time.Now(), h.PolicyGrace)
	h.policies.Store(&next)
	for _, r := range h.allRunners() {
		r.rerun()
	}
}

// SetConnections replaces the named connections, and runs every parent again.
func (h *Host) SetConnections(connections map[string]target.Connection) {
	h.World.SetConnections(connections)
	for _, r := range h.allRunners() {
		r.rerun()
	}
}

func (h *Host) allRunners() []*runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.runners))
}

// Ready returns why the host could not do its work, or nil. A plugin that lacks
// a CRD, a permission or another cluster disturbs no other, so it does not count.
func (h *Host) Ready() error {
	if err := h.World.Unhealthy(); err != nil {
		return fmt.Errorf("the hosting cluster: %w", err)
	}
	h.mu.Lock()
	stopping := h.stopping
	h.mu.Unlock()
	switch {
	case stopping:
		return errors.New("stopping")
	case h.wasReady.Load():
		return nil
	case h.policies.Load() == nil:
		return errors.New("the policies or the configuration have not loaded: see the log")
	case !h.started.Load():
		return errors.New("plugins are loading")
	}
	for _, r := range h.allRunners() {
		if !r.settled() {
			return fmt.Errorf("plugin %q is starting", r.name)
		}
	}
	h.wasReady.Store(true)
	return nil
}

// Stop lets the passes in flight finish, then gives up the Leases.
func (h *Host) Stop() {
	h.mu.Lock()
	h.stopping = true
	h.mu.Unlock()
	deadline := time.After(drainTimeout)
	var drains []<-chan struct{}
	for _, r := range h.allRunners() {
		drains = append(drains, r.drain())
	}
	for _, drained := range drains {
		select {
		case <-drained:
			continue
		case <-deadline:
		}
		break
	}
	h.cancel()
	h.electors.Wait()
}
