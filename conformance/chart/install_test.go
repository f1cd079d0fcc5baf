package chart_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
)

// runMake leaves bin/ as it is, since other tests are using it.
func runMake(t *testing.T, args ...string) {
	find(t, "Makefile")
	for _, name := range shipped(t) {
		args = append(args, "--assume-old=bin/plugins/"+name+".wasm")
	}
	run(t, "make", append(args, "--assume-old=build")...)
}

var example = []string{"render", "-f", "deploy/examples/scheduler/requests.yaml", "--config", "deploy/examples/scheduler/config.yaml"}

func wantItsPlugins(t *testing.T, tenon string) {
	t.Helper()
	if output := run(t, tenon, example...); !strings.Contains(output, "phase: Granted") {
		t.Errorf("the scheduler's example renders as:\n%s", output)
	}
}

func TestAnInstalledTenonFindsItsPlugins(t *testing.T) {
	t.Parallel()
	prefix := filepath.Join(t.TempDir(), "my tools [new]")
	runMake(t, "install", "PREFIX="+prefix)
	tenon := filepath.Join(prefix, "bin", "tenon")
	wantItsPlugins(t, tenon)

	// This is what "go install" leaves.
	harness.Check(t, os.RemoveAll(filepath.Join(prefix, "lib")))
	if output, err := try(t, tenon, example...); err == nil || !strings.Contains(output, "install PREFIX=") {
		t.Errorf("want a failure that says how to get the plugins, got:\n%s", output)
	}
}

func TestAnArchiveWorksWhereverItIsUnpacked(t *testing.T) {
	t.Parallel()
	dist, unpacked := t.TempDir(), t.TempDir()
	// Other platforms or build flags would compile every package again.
	runMake(t, "dist", "DIST="+dist, "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST_BUILD=go build", "PLUGINS=bin/plugins/scheduler.wasm")
	name := "tenon_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	harness.Check(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	harness.Check(t, err)
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name); string(checksums) != want {
		t.Errorf("checksums.txt is %q, want %q", checksums, want)
	}

	run(t, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"), "-C", unpacked)
	link := filepath.Join(t.TempDir(), "tenon")
	harness.Check(t, os.Symlink(filepath.Join(unpacked, name, "tenon"), link))
	wantItsPlugins(t, link)
	if output := run(t, link, "version"); !strings.HasPrefix(output, "tenon v1.2.3 ") {
		t.Errorf("the version is %q", output)
	}
}
