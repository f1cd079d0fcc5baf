// Package plugins_test runs the cases of every plugin through what `make build` leaves in bin/.
package plugins_test

import (
	"os"
	"os/exec"
	"path/filepath"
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
			tenon, wasm := "../bin/tenon", "../bin/plugins/"+name+".wasm"
			cases, _ := filepath.Glob(name + "/testdata/*.txtar") // the command fails if there are none
			// Go's test cache follows only the files that this process looks at.
			for _, file := range append(cases, tenon, wasm) {
				if _, err := os.Stat(file); err != nil {
					t.Fatalf("%v: run `make build` first", err)
				}
			}
			if output, err := exec.CommandContext(t.Context(), tenon, "plugin", "test", name, "--wasm", wasm).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}
