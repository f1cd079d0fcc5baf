package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/target"
)

// A change by someone else goes before a pass that only makes sure.
const (
	sweeping = iota - 1
	changed
	installing
)

// runner is one plugin's queue and workers.
type runner struct {
	host    *Host
	name    string
	log     *slog.Logger
	metrics *metrics
	lease   *Lease
	queue   priorityqueue.PriorityQueue[*task]
	ctx     context.Context
	stop    context.CancelFunc
	// setup installs the plugin's CRDs.
	setup *task

	// mu is taken under the World's locks, so it is never held while using the World.
	mu      sync.Mutex
	serving *Serving
	feeds   map[feedKey]*feed
	setUp   bool
}

type feedKey struct {
	target.Source
	identity string
}

// feed is the parents of one kind in one home.
type feed struct {
	feedKey
	kinds    map[*engine.Plugin]plugin.Parent
	parents  map[target.Address]*task
	follower *target.Follower
	stop     context.CancelFunc
}

// task is a parent or, without a feed, the plugin's setup.
type task struct {
	feed       *feed
	address    target.Address
	subscriber *target.Subscriber
	// The runner's lock guards these.
	queued, running, dropped bool
	priority                 int
	state                    engine.State
	// due is when the task was last woken. What the server said before then confirms nothing.
	due time.Time
	// history belongs to the pass that is running.
	history
}

func newRunner(h *Host, name string) *runner {
	r := &runner{host: h, name: name, log: h.Log.With("plugin", name), metrics: metricsFor(name), feeds: map[feedKey]*feed{}}
	r.ctx, r.stop = context.WithCancel(h.ctx)
	r.queue = priorityqueue.New[*task](name)
	r.setup = r.newTask(nil, target.Address{})
	r.lease = h.lease(name)
	r.lease.OnChange(r.ctx, func() {
		r.metrics.leads(r.lease.Held())
		r.rerun()
	})
	r.metrics.leads(r.lease.Held())

	// The options are complete, so this cannot fail.
	workers, _ := crcontroller.NewTypedUnmanaged(name, crcontroller.TypedOptions[*task]{
		Reconciler: reconcile.TypedFunc[*task](r.reconcile), MaxConcurrentReconciles: h.Workers, SkipNameValidation: new(true),
		NewQueue: func(string, workqueue.TypedRateLimiter[*task]) workqueue.TypedRateLimitingInterface[*task] {
			return r.queue
		},
		LogConstructor: func(**task) logr.Logger { return logr.Discard() },
	})
	go func() {
		if err := workers.Start(r.ctx); err != nil {
			r.log.Error("the workers stopped", "error", err)
		}
	}()
	return r
}

func (r *runner) newTask(f *feed, address target.Address) *task {
	t := &task{feed: f, address: address}
	t.subscriber = target.NewSubscriber(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.enqueue(t, changed)
	})
	return t
}

// serve swaps the rollout, and follows the parents that it names.
func (r *runner) serve(rollout Rollout) *Serving {
	replaced := make(chan struct{})
	next, sources := &Serving{Rollout: rollout, Replaced: replaced}, rollout.Sources()

	r.mu.Lock()
	previous := r.serving
	r.serving = next
	var dropped []*task
	for key, f := range r.feeds {
		if f.kinds = sources[key.Source]; f.kinds == nil || key.identity != rollout.Identity {
			f.stop()
			delete(r.feeds, key)
			for _, t := range f.parents {
				if r.drop(t); !t.running {
					dropped = append(dropped, t)
				}
			}
			f.parents = nil
		}
	}
	for source, kinds := range sources {
		if key := (feedKey{source, rollout.Identity}); r.feeds[key] == nil {
			r.feeds[key] = r.follow(key, kinds)
		}
	}
	r.mu.Unlock()

	for _, t := range dropped {
		t.subscriber.Close()
	}
	go func() {
		if previous != nil {
			<-previous.Replaced
			previous.passes.Wait()
		}
		close(replaced)
	}()
	r.rerun()
	return next
}

func (r *runner) follow(key feedKey, kinds map[*engine.Plugin]plugin.Parent) *feed {
	f := &feed{feedKey: key, kinds: kinds, parents: map[target.Address]*task{}}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(r.ctx)
	found := func(address target.Address) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if t := f.parents[address]; t != nil {
			t.due = time.Now() // its own subscription wakes it
		} else if f.parents != nil {
			f.parents[address] = r.newTask(f, address)
			priority := sweeping
			if f.follower.Settled() {
				priority = changed
			}
			r.enqueue(f.parents[address], priority)
		}
	}
	last := "unknown"
	f.follower = r.host.World.Follow(ctx, key.Source, key.identity, found, func(err error) {
		log := r.log.With("kind", key.Kind, "on", key.Home.String())
		switch {
		case err == nil && last != "":
			log.Info("watching parents")
			last = ""
		case err != nil && last != err.Error():
			log.Info("waiting to watch parents", "because", err)
			last = err.Error()
		}
	})
	return f
}

// rerun queues everything, after a change of plugin, policy, connection or leader.
func (r *runner) rerun() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.serving == nil {
		return
	}
	r.enqueue(r.setup, installing)
	for _, f := range r.feeds {
		f.follower.Refresh()
		for _, t := range f.parents {
			r.enqueue(t, sweeping)
		}
	}
}

// enqueue asks for a pass. The caller holds the lock.
func (r *runner) enqueue(t *task, priority int) {
	if t.due = time.Now(); t.dropped || t.queued && t.priority >= priority {
		return
	}
	if !t.queued && !t.running {
		r.metrics.depth.Inc()
	}
	if t.queued, t.priority = true, priority; !t.running {
		r.queue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, t)
	}
}

// drop forgets a parent. The caller holds the lock.
func (r *runner) drop(t *task) {
	if t.queued && !t.running {
		r.metrics.depth.Dec()
	}
	r.metrics.moved(t.state, "")
	t.dropped, t.queued, t.state = true, false, ""
	delete(t.feed.parents, t.address)
}

// next is what a pass asks for.
type next struct {
	state engine.State
	// again asks for a pass now, and after for one later.
	again bool
	after time.Duration
	gone  bool
}

// reconcile runs a task. A pass that waits for another cluster goes on without
// its worker, so that one slow target delays no parent that does not use it.
func (r *runner) reconcile(_ context.Context, t *task) (reconcile.Result, error) {
	r.mu.Lock()
	if t.running || t.dropped || r.ctx.Err() != nil {
		if t.running {
			r.enqueue(t, sweeping)
		}
		r.mu.Unlock()
		return reconcile.Result{}, nil
	}
	if !t.queued {
		r.metrics.depth.Inc()
		t.due = time.Now()
	}
	t.queued, t.running = false, true
	job := job{runner: r, task: t, serving: r.serving, due: t.due}
	if t.feed != nil {
		job.kinds = t.feed.kinds
	}
	job.serving.passes.Add(1)
	r.mu.Unlock()

	freed := make(chan struct{})
	job.detach = sync.OnceFunc(func() { close(freed) })
	go func() {
		defer job.detach()
		defer job.serving.passes.Done()
		r.finish(t, job.run())
	}()
	<-freed
	return reconcile.Result{}, nil
}

func (r *runner) finish(t *task, n next) {
	r.mu.Lock()
	r.metrics.depth.Dec()
	woken, priority := t.queued, t.priority
	t.queued, t.running = false, false
	r.setUp = r.setUp || t == r.setup
	if n.state != "" && !t.dropped {
		r.metrics.moved(t.state, n.state)
		t.state = n.state
	}
	switch {
	case t.dropped:
	case woken:
		r.enqueue(t, priority)
	case n.gone:
		r.drop(t)
	case n.again:
		r.enqueue(t, sweeping)
	case n.after > 0:
		r.queue.AddWithOpts(priorityqueue.AddOpts{After: n.after}, t)
	}
	dropped := t.dropped
	r.mu.Unlock()
	if dropped {
		t.subscriber.Close()
	}
}

func (r *runner) settled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.feeds {
		if !f.follower.Settled() {
			return false
		}
	}
	return r.setUp
}

// drain starts no more passes, and returns a channel that closes when the last has ended.
func (r *runner) drain() <-chan struct{} {
	r.stop()
	r.mu.Lock()
	last := r.serving
	r.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		if last != nil {
			<-last.Replaced
			last.passes.Wait()
		}
		close(drained)
	}()
	return drained
}
