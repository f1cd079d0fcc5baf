package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"

	"github.com/tenon/tenon/conformance/internal/local"
)

// contender readies a controller for Widgets, and returns how to start it.
type contender func(context.Context, *rig) (start func() error, _ error)

func widgetPlugin() string { return local.Bin("bench", "widget.wasm") }

func tenon(ctx context.Context, r *rig) (func() error, error) {
	host, err := r.newHost("", widgetPlugin())
	return func() error { return r.start(ctx, host) }, err
}

func handWritten(ctx context.Context, r *rig) (func() error, error) {
	crd, err := exec.CommandContext(ctx, local.Bin("tenon"), "plugin", "inspect", "--crds", widgetPlugin()).Output()
	if err == nil {
		_, err = r.Apply(ctx, string(crd))
	}
	if err == nil {
		err = r.served(ctx, widgetPath)
	}
	return r.startOperator, err
}

func compare(ctx context.Context) error {
	// Only Tenon has a compile cache to warm.
	if err := runWidgets(ctx, tenon, edits, figures{}); err != nil {
		return err
	}
	hand, ours := figures{}, figures{}
	for run := range *runs {
		if err := runWidgets(ctx, handWritten, *widgets, hand); err != nil {
			return fmt.Errorf("the hand-written operator: %w", err)
		}
		if err := runWidgets(ctx, tenon, *widgets, ours); err != nil {
			return fmt.Errorf("tenon: %w", err)
		}
		log.Printf("run %d of %d: %.2f s by hand, %.2f s with Tenon", run+1, *runs, hand["time"][run], ours["time"][run])
	}
	heading(fmt.Sprintf("%d Widgets, median of %d", *widgets, *runs), "hand-written", "Tenon")
	ratio("until all children exist", "s", hand.of("time"), ours.of("time"), 1.3)
	ratio("controller CPU, until it rests", "s", hand.of("cpu"), ours.of("cpu"), 2.5)
	ratio("peak memory", "MiB", hand.of("memory"), ours.of("memory"), 2)
	limit("writes per Widget", "", quantity(hand.of("writes"), ""), ours.of("writes"), 5)
	limit("reads per Widget", "", quantity(hand.of("reads"), ""), ours.of("reads"), 0)
	ratio("from a spec edit to the ConfigMap", "ms", hand.of("edit"), ours.of("edit"), 1.15)
	ratio("from a spec edit to both children", "ms", hand.of("both"), ours.of("both"), 1.15)
	limit("writes on restart", "", quantity(hand.of("restart"), ""), ours.of("restart"), 0)
	return nil
}

// reading is the state of the counters once the controller rests.
type reading struct {
	usage
	requests
}

func (r *rig) read(ctx context.Context) (now reading, err error) {
	if now.usage, err = r.rest(ctx); err == nil {
		now.requests, err = r.requests(ctx)
	}
	return now, err
}

// runWidgets takes one controller through n Widgets, the edits and a restart.
func runWidgets(ctx context.Context, ready contender, n int, into figures) error {
	return withRig(ctx, func(ctx context.Context, r *rig) error {
		var (
			start                         func() error
			w                             *workload
			took                          float64
			lag                           delay
			empty, full, edited, restored reading
		)
		err := steps(
			func() (err error) { start, err = ready(ctx, r); return err },
			func() error { return start() },
			func() (err error) { w, err = newWorkload(ctx, r); return err },
			func() (err error) { empty, err = r.read(ctx); return err },
			func() (err error) { took, err = w.add(ctx, n); return err },
			func() (err error) { full, err = r.read(ctx); return err },
			func() (err error) { lag, err = w.edit(ctx); return err },
			func() (err error) { edited, err = r.read(ctx); return err },
			func() error { return w.verify(ctx) },
			func() error { r.stop(); return start() },
			func() (err error) { restored, err = r.read(ctx); return err },
		)
		into.add("time", took)
		into.add("cpu", full.cpu-empty.cpu)
		into.add("memory", edited.peak)
		into.add("writes", (full.writes-empty.writes)/float64(n)-1) // the benchmark made one
		into.add("reads", (full.reads-empty.reads)/float64(n))
		into.add("edit", lag.config)
		into.add("both", lag.both)
		into.add("restart", restored.writes-edited.writes)
		return err
	})
}

// steps runs each in turn, until one fails.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
