// Package plugins_test runs the cases of every plugin through what `make build` leaves in bin/.
package plugins_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestEachPluginPassesItsCases(t *testing.T) {
	manifests, err := filepath.Glob("*/plugin.cue")
	if err != nil || len(manifests) == 0 {
		t.Fatalf("found no plugins: %v", err)
	}
	for _, manifest := range manifests {
		name := filepath.Dir(manifest)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runCases(t, name, name)
		})
	}
}

func TestExamplePoliciesSteerTheScheduler(t *testing.T) {
	t.Parallel()
	runCases(t, "scheduler", "../policies/examples", "--policies", "../policies/examples")
}

func runCases(t *testing.T, plugin, dir string, flags ...string) {
	t.Helper()
	tenon, wasm := "../bin/tenon", "../bin/plugins/"+plugin+".wasm"
	// Go's test cache follows only the files that this process looks at.
	cases, _ := filepath.Glob(dir + "/testdata/*") // the patterns are valid
	rules, _ := filepath.Glob(dir + "/*.rego")
	for _, file := range slices.Concat(cases, rules, []string{tenon, wasm}) {
		if _, err := os.Stat(file); err != nil {
			t.Fatalf("%v: run `make build` first", err)
		}
	}
	args := append([]string{"plugin", "test", dir, "--wasm", wasm}, flags...)
	if output, err := exec.CommandContext(t.Context(), tenon, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
