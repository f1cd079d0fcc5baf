package simulation_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/target"
)

const (
	restoreWait = time.Hour
	policyGrace = 10 * time.Second
)

// host is the real cache and the real engine. Only the order of passes is the simulation's.
type host struct {
	*link
	world    *target.World
	stop     context.CancelFunc
	plugin   *engine.Plugin
	policies *policy.Set
	tasks    map[string]*task

	// found holds the parents that the cache has reported, as "KIND/NAME".
	foundMu sync.Mutex
	found   map[string]parent
}

type parent struct {
	kind plugin.Parent
	target.Address
}

type task struct {
	subscriber *target.Subscriber
	memory     engine.Memory
}

func sourceOf(kind plugin.Parent) target.Source {
	return target.Source{Home: config.Home{Target: home}, APIVersion: kind.APIVersion, Kind: kind.Kind}
}

func startHost(l *link, p *engine.Plugin, policies *policy.Set) *host {
	h := &host{link: l, plugin: p, policies: policies, tasks: map[string]*task{}, found: map[string]parent{}}
	var life context.Context
	life, h.stop = context.WithCancel(ctx)
	h.world = target.NewWorld(life, &rest.Config{Host: "http://simulated.invalid", Transport: l})
	for _, kind := range p.Parents {
		h.world.Follow(life, sourceOf(kind), "", func(a target.Address) {
			h.foundMu.Lock()
			defer h.foundMu.Unlock()
			h.found[kind.Kind+"/"+a.Name] = parent{kind, a}
		}, func(error) {})
	}
	return h
}

func (h *host) setPolicies(next *policy.Set) {
	h.policies = next.After(h.policies, time.Now(), policyGrace)
}

func (h *host) parents() []string {
	h.foundMu.Lock()
	defer h.foundMu.Unlock()
	return slices.Sorted(maps.Keys(h.found))
}

func (h *host) pass(name string) engine.Outcome {
	h.foundMu.Lock()
	p := h.found[name]
	h.foundMu.Unlock()
	if h.tasks[name] == nil {
		h.tasks[name] = &task{subscriber: target.NewSubscriber(func() {})}
	}
	t := h.tasks[name]
	session := h.world.Begin(t.subscriber, target.Options{})
	defer session.End()
	live, err := session.Parent(ctx, sourceOf(p.kind), p.Address)
	if live == nil {
		if err == nil {
			h.foundMu.Lock()
			defer h.foundMu.Unlock()
			delete(h.found, name)
		}
		return engine.Outcome{State: engine.Deleted}
	}
	// Simulated keeps a pass's requests in one order.
	outcome := engine.Prepare(ctx, session, engine.Input{
		Plugin: h.plugin, Kind: p.kind, Parent: live, Home: home, Policies: h.policies, Now: time.Now(), Simulated: true,
		RestoreWait: restoreWait, Memory: t.memory,
	}).Run(ctx, session)
	t.memory = outcome.Memory
	return outcome
}
