package contract_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func (r *run) converges(rendered rendering) error {
	r.start()
	if rendered.restless() {
		return errors.New(strings.TrimSpace(rendered.stderr))
	}
	return r.explain(r.until(r.atRest))
}

// atRest asks the host, since a plugin may keep no status.
func (r *run) atRest() error {
	if err := r.host.Host.WaitIdle(harness.Context(r.t)); err != nil {
		return err
	}
	parents := func(state string) float64 { return r.host.Metric("tenon_parents", `state="`+state+`"`) }
	if ready, waiting, failed := parents("ready"), parents("waiting"), parents("failed"); ready == 0 || waiting+failed > 0 {
		return fmt.Errorf("the parents do not become ready: %v ready, %v waiting, %v failed, %v skipped", ready, waiting, failed, parents("skipped"))
	}
	return nil
}

// writesNothingWhenSettled restarts the host, which runs each parent again.
func (r *run) writesNothingWhenSettled() error {
	r.host.Stop()
	r.host.Proxy.Reset()
	// Timestamps have whole seconds, so one that is written again must differ by then.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	r.host.Start()
	if err := r.until(r.atRest); err != nil {
		return r.explain(fmt.Errorf("after a restart: %w", err))
	}
	if writes := r.host.Proxy.Writes(); len(writes) > 0 {
		return fmt.Errorf("with nothing changed, the next pass wrote: %v", writes[:min(len(writes), 10)])
	}
	return nil
}

// staysWithinGrants looks for what the host refused, at any time in the run.
func (r *run) staysWithinGrants(rendered rendering) error {
	const reason = "NotGranted"
	for _, p := range r.problems() {
		if p.Reason == reason {
			return p
		}
	}
	for line := range strings.Lines(rendered.stderr) {
		if strings.Contains(line, ": "+reason+": ") {
			return errors.New(strings.TrimSpace(line))
		}
	}
	return nil
}

func (r *run) leavesNothing() error {
	for _, parent := range r.parents {
		r.Delete(parent)
	}
	if err := r.until(func() error {
		if i := slices.IndexFunc(r.parents, func(o kube.Object) bool { return r.Exists(o) }); i >= 0 {
			return fmt.Errorf("%s is not gone after its deletion", r.parents[i].Ref())
		}
		return nil
	}); err != nil {
		return r.explain(err)
	}
	return r.until(func() (err error) {
		for _, child := range r.children() {
			if !slices.Contains(r.retains, child.GetKind()) && r.Exists(child) {
				err = errors.Join(err, fmt.Errorf("%s is left; if that is meant, pass RETAINS=%s", child.Ref(), child.GetKind()))
			}
		}
		for _, input := range r.inputs {
			// A plugin with the grant may have deleted it.
			if live, missing := r.Client.Get(harness.Context(r.t), input); missing == nil && isMarked(live) && !slices.Contains(r.retains, input.GetKind()) {
				err = errors.Join(err, fmt.Errorf("%s is left with the marks %v", input.Ref(), marks(live)))
			}
		}
		return err
	})
}
