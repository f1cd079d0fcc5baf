package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// observation is what a parent asks for, with the decision on each object that it declares.
type observation struct {
	// mode is the most that the pass may do. Later steps can only lower it.
	mode   mode
	record inventory.Inventory
	// recalled says that record has entries which the parent's annotation has lost.
	recalled bool
	// result is nil unless the plugin ran.
	result   *abi.Result
	writes   []write
	requests []request
	problems []*Problem
	// outcome has what is known of the pass so far.
	outcome Outcome
}

// observer runs the plugin, and answers its questions.
type observer struct {
	*view
	record   inventory.Inventory
	decided  map[abi.Ref]*write
	approved map[inventory.Key]bool
	// slow holds the answers that the guest was stopped for, by query.
	slow     map[string][]byte
	versions versions
	outcome  Outcome
}

// observe reads the parent's record, and finds out what the parent asks for.
func observe(ctx context.Context, v *view) observation {
	deleting, stored := v.Parent.Deleting(), v.Parent.Annotations[v.recordKey()]
	ours := v.Kind.Finalizer == "" || slices.Contains(v.Parent.Finalizers, v.Kind.Finalizer) || stored != ""
	if deleting && !ours || v.Plugin.Guest == nil && (!deleting || v.Kind.Finalizer == "") {
		return observation{mode: skipping}
	}
	if Paused(v.Parent) {
		return observation{mode: reporting}
	}
	record, err := inventory.Decode(stored)
	if err != nil {
		return stopped(stalled(ReasonInventory, "annotation %s cannot be read: %v; restore it, or remove it to start a new record", v.recordKey(), err))
	}
	record, recalled := v.recall(record)
	// A parent that was saved halfway through its teardown has a finalize step of its own.
	record.Finalized = record.Finalized && (record.UID == "" || record.UID == v.Parent.UID)
	o := &observer{view: v, record: record, decided: map[abi.Ref]*write{}, approved: map[inventory.Key]bool{}, slow: map[string][]byte{}}
	seen := o.consult(ctx)
	seen.record, seen.recalled, seen.outcome = record, recalled, o.outcome
	return seen
}

// consult validates the parent and runs the plugin, as far as either is called for.
func (o *observer) consult(ctx context.Context) observation {
	parent, invalid := o.validated()
	o.brief(ctx, parent)
	switch deleting := parent.Deleting(); {
	case o.orphans():
		return observation{mode: releasing}
	case deleting && (!o.Kind.Finalize || o.record.Finalized):
		return observation{mode: tearingDown}
	case o.Plugin.Guest == nil:
		return stopped(stalled(ReasonPluginUnloaded, "plugin %q has a step to run at deletion and is not loaded: load it again, or run \"tenon release\"", o.Plugin.Name))
	case o.Plugin.ConfigError != nil:
		return stopped(stalled(ReasonConfiguration, "the configuration of plugin %q: %v", o.Plugin.Name, o.Plugin.ConfigError))
	case invalid != nil && !deleting:
		return stopped(stalled(ReasonInvalid, "%v", invalid))
	}
	if err := o.awaitPlaces(ctx); err != nil {
		return stopped(problemOf(err, ReasonUnreachable))
	}
	return o.run(ctx, parent)
}

func stopped(problem *Problem) observation {
	return observation{mode: reporting, problems: []*Problem{problem}}
}

// interruption stops the guest for something that takes time, which calling it waits for.
type interruption func(context.Context) error

func (interruption) Error() string { return "the pass has to wait" }

// run is the one place where the guest starts again. It never waits long, since
// it would keep its plugin's other parents waiting too: it is stopped, the wait
// is outside, and a pure function can be called anew.
func (o *observer) run(ctx context.Context, parent *object.Object) observation {
	for {
		seen, err := o.attempt(ctx, parent)
		if err == nil {
			return seen
		}
		for wait := interruption(nil); errors.As(err, &wait); {
			err = wait(ctx)
		}
		if problem, ok := errors.AsType[*Problem](err); ok {
			return stopped(problem)
		} else if err != nil {
			o.outcome.Trapped = true
			return stopped(stalled(ReasonPluginFailed, "plugin %q failed: %v", o.Plugin.Name, err))
		}
	}
}

// attempt calls the plugin once, and decides on all that it asks for.
func (o *observer) attempt(ctx context.Context, parent *object.Object) (seen observation, _ error) {
	result, err := o.callGuest(ctx, parent)
	if !errors.As(err, new(interruption)) && o.versions.misled() {
		clear(o.slow)
		return seen, interruption(func(context.Context) error { return nil })
	} else if err != nil {
		return seen, err
	}
	o.outcome.runAt(result.RunAt)
	switch seen.result = &result; {
	case result.Outcome == abi.Skipped:
		seen.mode = skipping
		return seen, nil
	case result.Outcome == abi.Failed:
		seen.mode = reporting
		return seen, nil
	case result.Outcome == abi.Waiting:
		seen.mode = writing
	case parent.Deleting():
		seen.mode = tearingDown
	default:
		seen.mode = pruning
	}
	declared := map[inventory.Key]bool{}
	for _, wanted := range result.Writes {
		decided, err := o.decide(ctx, wanted)
		if err != nil {
			return seen, err
		}
		w := *decided
		if declared[w.key] {
			return seen, stalled(ReasonPluginFailed, "plugin %q declares %s twice", o.Plugin.Name, w.Ref)
		}
		declared[w.key], w.Wave = true, wanted.Wave
		seen.writes = append(seen.writes, w)
	}
	seen.requests, err = o.requests(ctx, result)
	return seen, err
}
