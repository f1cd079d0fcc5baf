// Package contract_test checks what every plugin owes, on any plugin and a
// sample of its input. docs/conformance.md describes the checks.
package contract_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The checks.
const (
	deterministic = "IsDeterministic"
	converges     = "Converges"
	settles       = "WritesNothingWhenSettled"
	repairs       = "RepairsDrift"
	granted       = "StaysWithinItsGrants"
	cleans        = "LeavesNothingAfterDeletion"
)

var checks = []string{deterministic, converges, settles, repairs, granted, cleans}

// unchecked is the verdict of a check that could not be made.
type unchecked string

func (u unchecked) Error() string { return string(u) }

// subject is a plugin with its files.
type subject struct {
	plugin, sample, config string
	// retains lists the kinds that the plugin leaves behind on purpose.
	retains []string
	// patience is how long an idle host may keep a check waiting.
	patience time.Duration
}

// examine returns the verdict of each check, nil for one that passes.
func examine(t *testing.T, s subject) map[string]error {
	r := newRun(t, s)
	rendered := r.render(renderTime)
	verdicts := map[string]error{deterministic: r.isDeterministic(rendered)}
	if verdicts[converges] = r.converges(rendered); verdicts[converges] == nil {
		verdicts[settles] = r.writesNothingWhenSettled()
		verdicts[repairs] = r.repairsDrift()
	} else {
		verdicts[settles] = unchecked("the plugin does not converge")
		verdicts[repairs] = verdicts[settles]
	}
	verdicts[cleans] = r.leavesNothing()
	verdicts[granted] = r.staysWithinGrants(rendered)
	return verdicts
}

// TestPlugin checks the plugin that "make conformance" was given, or else a shipped one.
func TestPlugin(t *testing.T) {
	t.Parallel()
	s := subject{
		plugin: os.Getenv("TENON_TEST_PLUGIN"), sample: os.Getenv("TENON_TEST_SAMPLE"), config: os.Getenv("TENON_TEST_CONFIG"),
		retains: strings.Split(os.Getenv("TENON_TEST_RETAINS"), ","), patience: 15 * time.Second,
	}
	if s.plugin == "" {
		s.plugin, s.sample = local.Bin("plugins", "deployable.wasm"), filepath.Join(local.Root(), "deploy/examples/deployable/deployables.yaml")
		s.retains = []string{"Namespace"}
	}
	verdicts := examine(t, s)
	for _, check := range checks {
		t.Run(check, func(t *testing.T) {
			if why, ok := errors.AsType[unchecked](verdicts[check]); ok {
				t.Skip(why)
			}
			if err := verdicts[check]; err != nil {
				t.Error(err)
			}
		})
	}
}
