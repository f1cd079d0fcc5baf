package contract_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// renderTime is a second before a new year, so that a second later each part of the time differs.
var renderTime = time.Date(2030, 12, 31, 23, 59, 59, 0, time.UTC)

// rendering is the outcome of "tenon render", through every wave.
type rendering struct {
	world, stderr string
}

func (r rendering) restless() bool { return strings.Contains(r.stderr, "nothing settles") }

func (r *run) render(now time.Time) rendering {
	var input strings.Builder
	for _, o := range slices.Concat(r.inputs, r.parents) {
		o = kube.Object{Unstructured: o.DeepCopy()}
		o.SetCreationTimestamp(metav1.NewTime(renderTime))
		input.WriteString(o.String() + "\n")
	}
	plugins := r.t.TempDir()
	harness.Check(r.t, os.Symlink(r.plugin, filepath.Join(plugins, "plugin.wasm")))
	cmd := exec.CommandContext(harness.Context(r.t), local.Bin("tenon"), "render", "-f", "-",
		"--plugins", plugins, "--config="+r.config, "--assume-ready", "--now", now.Format(time.RFC3339))
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input.String()), &stdout, &stderr
	err := cmd.Run()
	result := rendering{stdout.String(), stderr.String()}
	// A parent that fails, which is exit code 1, is for the checks to judge.
	if err != nil && cmd.ProcessState.ExitCode() != 1 && !result.restless() {
		r.t.Fatalf("tenon render cannot use the plugin, its configuration or %s: %v\n%s", r.sample, err, result.stderr)
	}
	return result
}

// isDeterministic renders again, a second later. The sandbox leaves a plugin no
// other source of difference than the time.
func (r *run) isDeterministic(first rendering) error {
	if first.restless() {
		return unchecked("the plugin does not converge")
	}
	if diff := udiff.Unified("first", "a second later", r.declared(first), r.declared(r.render(renderTime.Add(time.Second)))); diff != "" {
		return errors.New("the same input gives other objects a second later:\n" + diff)
	}
	return nil
}

// declared is a rendering without what may tell the time: status, and the host's records.
func (r *run) declared(rendered rendering) string {
	objects, err := kube.Parse(rendered.world)
	harness.Check(r.t, err)
	var text strings.Builder
	for _, o := range objects {
		delete(o.Object, "status")
		o.SetCreationTimestamp(metav1.Time{})
		annotations := o.GetAnnotations()
		maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "tenon.dev/") })
		o.SetAnnotations(annotations)
		document, err := yaml.Marshal(o.Object)
		harness.Check(r.t, err)
		fmt.Fprintf(&text, "--- # %s\n%s", o.Ref(), document)
	}
	return text.String()
}
