// Package host_test checks the host on real API servers, with a plugin that
// declares whatever its parents list.
package host_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

var fixtures atomic.Int32

// fixture is a namespace, with a plugin and a kind that no other test has.
type fixture struct {
	*harness.Cluster
	t        *testing.T
	host     *harness.Host
	ns, name string
	kind     kube.Kind
}

func newFixture(t *testing.T, c *harness.Cluster) *fixture {
	name := fmt.Sprint("bundle", fixtures.Add(1)%100)
	return &fixture{Cluster: c, t: t, ns: c.Namespace(), name: name, kind: kube.Kind{APIVersion: name + ".example.com/v1", Kind: "Bundle"}}
}

// started is a parallel test's fixture, with a host that runs its plugin.
func started(t *testing.T, args ...string) *fixture {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	f.host = f.start(args...)
	return f
}

func (f *fixture) options(args ...string) harness.HostOptions {
	return harness.HostOptions{Plugins: []string{f.build()}, Args: append([]string{"--plugin-objects=false"}, args...)}
}

func (f *fixture) start(args ...string) *harness.Host { return f.StartHost(f.options(args...)) }

// build returns a revision of the plugin, with pairs of old and new text replaced in its CUE.
func (f *fixture) build(edits ...string) string {
	f.t.Helper()
	module, dir := harness.BuildPlugin(f.t, "testdata/bundle"), f.t.TempDir()
	source := read(f.t, "testdata/bundle/plugin.cue")
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(source, edits[i]) {
			f.t.Fatalf("plugin.cue has no %q", edits[i])
		}
	}
	write(f.t, filepath.Join(dir, "plugin.cue"), strings.NewReplacer(append(edits, "bundle0", f.name)...).Replace(source))
	file := filepath.Join(dir, f.name+".wasm")
	tenon(f.t, "plugin", "build", dir, "--module", module, "-o", file)
	return file
}

// greeting is the edit of a revision whose ConfigMaps say that.
func greeting(version, text string) []string {
	return []string{`"1.0.0"`, `"` + version + `"`, `*"hello"`, `*"` + text + `"`}
}

func tenon(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(harness.Context(t), local.Bin("tenon"), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("tenon %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	harness.Check(t, err)
	return string(data)
}

func write(t *testing.T, file, text string) {
	t.Helper()
	harness.Check(t, os.MkdirAll(filepath.Dir(file), 0o700))
	harness.Check(t, os.WriteFile(file, []byte(text), 0o600))
}

// bundle applies a Bundle with that spec, written as the inside of a YAML flow map.
func (f *fixture) bundle(name, spec string, args ...any) kube.Object {
	f.t.Helper()
	return f.labelled(name, "", fmt.Sprintf(spec, args...))
}

func (f *fixture) labelled(name, labels, spec string) kube.Object {
	f.t.Helper()
	return f.Apply(`{apiVersion: %s, kind: Bundle, metadata: {namespace: %s, name: %s, labels: {%s}}, spec: {%s}}`, f.kind.APIVersion, f.ns, name, labels, spec)
}

// ready is bundle, and waits for it to be Ready.
func (f *fixture) ready(name, spec string, args ...any) kube.Object {
	f.t.Helper()
	return f.WaitCondition(f.bundle(name, spec, args...), "Ready", "True")
}

func (f *fixture) configMap(name string) kube.Ref { return kube.ConfigMap.Named(f.ns, name) }

func (f *fixture) waitMetric(host *harness.Host, want float64, name string, labels ...string) {
	f.t.Helper()
	harness.Eventually(f.t, func() error {
		if got := host.Metric(name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}

func await(t *testing.T, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-harness.Context(t).Done():
		t.Fatal("the awaited request never came")
	}
}

func configMapText(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {a: b}}`, name)
}

func podTemplate(image, restart string) string {
	return fmt.Sprintf(`{metadata: {labels: {app: a}}, spec: {restartPolicy: %s, containers: [
		{name: a, image: %s, env: [{name: EMPTY, value: ""}], ports: [{containerPort: 80}], resources: {limits: {cpu: "0.5", memory: 1024Mi}}}]}}`, restart, image)
}

// gadgets installs a kind in the fixture's group.
func (f *fixture) gadgets() (crd kube.Object, kind kube.Kind) {
	return f.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.%s.example.com}, spec: {
		group: %[1]s.example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, f.name),
		kube.Kind{APIVersion: f.kind.APIVersion, Kind: "Gadget"}
}
