package controller

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/target"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// A parent may ask for this many passes in a row before they are spaced out.
	freeRuns = 10
	// A parent may repair drift this often in quick succession before it is contested.
	freeRepairs = 5
)

// history is what a parent's earlier passes leave to the next.
type history struct {
	// streak counts the passes in a row that asked for another.
	streak     int
	repairs    int
	lastRepair time.Time
	// told is the hash of each message of the last pass, so that none is repeated.
	told   []string
	warmed bool
	// memory holds for as long as term, in which no other host has run the parent.
	memory engine.Memory
	term   context.Context
}

// job is one run of a task.
type job struct {
	*runner
	task    *task
	serving *Serving
	kinds   map[*engine.Plugin]plugin.Parent
	detach  func()
	due     time.Time
}

func (j *job) run() (n next) {
	ctx, leading := j.lease.Context()
	if !leading {
		ctx = j.host.ctx
	}
	options := target.Options{Since: j.due, Waiting: j.detach, Writing: j.writing}
	if j.task.feed != nil {
		options.Identity = j.task.feed.identity // CRDs are the host's to install
	}
	session := j.host.World.Begin(j.task.subscriber, options)
	defer session.End()
	defer func() {
		if fault := recover(); fault != nil {
			j.log.Error("a pass panicked", "name", j.task.address.Name, "panic", fmt.Sprint(fault), "stack", string(debug.Stack()))
			n = next{state: engine.Failed, after: maxBackoff}
		}
	}()
	if j.task.feed == nil {
		return j.install(ctx, session, leading)
	}
	return j.pass(ctx, session, leading)
}

func (j *job) writing(verb string) error {
	if err := j.lease.Check(); err != nil {
		return err
	}
	j.metrics.writes.WithLabelValues(verb).Inc()
	return nil
}

func (j *job) pass(ctx context.Context, session *target.Session, leading bool) next {
	t, began := j.task, time.Now()
	parent, err := session.Parent(ctx, t.feed.Source, t.address)
	switch {
	case err != nil:
		return next{after: t.backoff(true)}
	case parent == nil:
		return next{gone: true}
	}
	revision := j.serving.RevisionFor(parent)
	kind, reconciles := j.kinds[revision]
	policies := j.host.policies.Load()
	taken := j.host.takes(revision, parent)
	if t.term != ctx || !taken {
		t.memory, t.term = engine.Memory{}, ctx
	}
	if !reconciles || policies == nil || !taken {
		return next{state: engine.Skipped}
	}
	coolDown := 2 * j.host.Recheck
	in := engine.Input{
		Plugin: revision, Kind: kind, Parent: parent, Home: t.feed.HomeOf(t.address), Policies: policies.Set, Now: began,
		ConfirmPolicies: j.confirmPolicies(policies), RestoreWait: j.host.RestoreWait, Memory: t.memory,
		Turns: &j.host.turns, MaxTokenAge: j.host.MaxTokenAge, Contested: t.repairs > freeRepairs && began.Sub(t.lastRepair) < coolDown,
	}
	if !leading {
		// A standby plans each parent once, to have its code compiled and its watches open.
		if t.warmed {
			session.KeepSubscriptions()
		} else {
			in.Turns, t.warmed = nil, true
			engine.Prepare(ctx, session, in).Discard()
		}
		return next{}
	}
	outcome := engine.Prepare(ctx, session, in).Run(ctx, session)
	if ctx.Err() != nil {
		return next{} // the next leader runs it
	}
	t.memory = outcome.Memory
	j.metrics.record(outcome, time.Since(began))
	j.announce(ctx, session, in, outcome)

	if outcome.Repaired {
		if began.Sub(t.lastRepair) > coolDown*3/2 {
			t.repairs = 0
		}
		t.repairs, t.lastRepair = t.repairs+1, began
	}
	// The plugin reads its own status, so a new one is a change of input.
	n := next{state: outcome.State, again: outcome.Again || outcome.Reported && !outcome.Retry}
	wait := t.backoff(n.again || outcome.Retry)
	if n.again && t.streak <= freeRuns {
		return n
	}
	n.again = false
	at := func(wanted bool, after time.Duration) {
		if wanted && (n.after == 0 || after < n.after) {
			n.after = after
		}
	}
	at(wait > 0, wait)
	at(outcome.Recheck, j.host.Recheck)
	at(in.Contested, max(time.Until(t.lastRepair.Add(coolDown)), firstBackoff))
	// A time that has passed would otherwise spin.
	at(!outcome.RunAt.IsZero() && !outcome.RunAt.After(began), time.Second)
	at(outcome.RunAt.After(began), max(time.Until(outcome.RunAt), time.Millisecond))
	return n
}

// confirmPolicies checks the sources first: the loader hands on a change before it takes that as known.
func (j *job) confirmPolicies(used *Policies) func(context.Context) error {
	return func(ctx context.Context) error {
		err := used.Confirm(ctx, j.due)
		if j.host.policies.Load() != used {
			return engine.ErrOutdated
		}
		return err
	}
}

// backoff counts a pass, and returns how long to wait if it asks for another.
func (h *history) backoff(another bool) time.Duration {
	if !another {
		h.streak = 0
		return 0
	}
	h.streak++
	return min(firstBackoff<<min(h.streak-1, 10), maxBackoff)
}
