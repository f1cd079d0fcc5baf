// Package chart_test checks the ways to install Tenon: the Helm chart, "make
// install" and "make dist".
package chart_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

const chart = "deploy/chart"

// try runs a program at the top of the repository.
func try(t *testing.T, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = local.Root()
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := try(t, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return output
}

// find lists the files that match, and makes Go's test cache follow them.
func find(t *testing.T, pattern string) []string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(local.Root(), pattern))
	if len(files) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	for _, file := range files {
		_, err := os.Stat(file)
		harness.Check(t, err)
	}
	return files
}

func shipped(t *testing.T) (names []string) {
	find(t, "bin/tenon")
	find(t, "bin/plugins/*.wasm")
	for _, file := range find(t, "plugins/*/plugin.cue") {
		names = append(names, filepath.Base(filepath.Dir(file)))
	}
	return names
}

func needHelm(t *testing.T) {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("helm is not on the PATH, so the chart is not tested")
	}
	find(t, chart+"/*")
	find(t, chart+"/*/*")
}

func TestTheChartsRolesFollowThePluginsGrants(t *testing.T) {
	t.Parallel()
	names := shipped(t)
	for _, name := range names {
		role, _ := os.ReadFile(filepath.Join(local.Root(), chart, "rbac", name+".yaml"))
		if string(role) != run(t, local.Bin("tenon"), "plugin", "rbac", local.Bin("plugins", name+".wasm")) {
			t.Errorf("%s/rbac/%s.yaml is stale: run `make chart-rbac`", chart, name)
		}
	}
	if roles := find(t, chart+"/rbac/*"); len(roles) > len(names) {
		t.Error("the chart has a role for no plugin: run `make chart-rbac`")
	}
}

func TestTheChartRefusesMisspeltValues(t *testing.T) {
	t.Parallel()
	needHelm(t)
	for value, want := range map[string]string{
		"plugins={schedular}": `"schedular" is not one of ` + strings.Join(shipped(t), ", "),
		"replicaCount=3":      "replicaCount",
		"restoreWait=1d":      "restoreWait",
	} {
		if output, err := try(t, "helm", "template", chart, "--set", value); err == nil || !strings.Contains(output, want) {
			t.Errorf("--set %s: want a failure that says %q, got:\n%s", value, want, output)
		}
	}
}
