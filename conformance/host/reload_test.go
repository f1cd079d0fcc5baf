package host_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func (f *fixture) crd() kube.Ref { return kube.CRD.Named("", "bundles."+f.name+".example.com") }

func TestPluginDroppedIntoARunningHostReconcilesAndABrokenCopyDoesNotReplaceIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	f.host = f.StartHost(harness.HostOptions{Args: []string{"--plugin-objects=false"}})
	f.host.AddPlugin(f.build())
	f.ready("a", `names: [a]`)

	next, file := read(t, f.build(greeting("2.0.0", "hi")...)), filepath.Join(f.host.PluginDir, f.name+".wasm")
	write(t, file, next[:len(next)/2])
	f.host.WaitLog("the file is incomplete")
	f.waitMetric(f.host, 1, "tenon_load_errors")
	f.ready("b", `names: [b]`)
	f.WaitField(f.configMap("b"), "data.greeting", "hello")

	write(t, file, next)
	f.WaitField(f.configMap("a"), "data.greeting", "hi")
	f.waitMetric(f.host, 0, "tenon_load_errors")
}

func TestFolderThatIsAMountedConfigMapIsFollowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	// As the kubelet does it: each file is a link into ..data, which is swapped.
	mount := func(dir, version string, files map[string]string) {
		for name, text := range files {
			write(t, filepath.Join(dir, ".."+version, name), text)
		}
		harness.Check(t, os.Symlink(".."+version, filepath.Join(dir, "..data_tmp")))
		old, _ := os.Readlink(filepath.Join(dir, "..data"))
		harness.Check(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		for name := range files {
			_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)) // unless it is there
		}
		if old != "" {
			harness.Check(t, os.RemoveAll(filepath.Join(dir, old)))
		}
	}
	plugins, policies, config := t.TempDir(), t.TempDir(), t.TempDir()
	mount(plugins, "1", map[string]string{"p.wasm": read(t, f.build())})
	mount(policies, "1", map[string]string{"p.rego": "package tenon.apply\ndeny contains \"closed\" if true"})
	mount(config, "1", map[string]string{"config.yaml": ""})
	f.host = f.start("--plugins", plugins, "--policies", policies, "--config", filepath.Join(config, "config.yaml"))

	parent := f.WaitCondition(f.bundle("a", `names: [a]`), "Ready", "False", "closed")
	mount(policies, "2", map[string]string{"p.rego": "package tenon.apply"})
	f.WaitCondition(parent, "Ready", "True")
	mount(plugins, "2", map[string]string{"p.wasm": read(t, f.build(greeting("2.0.0", "hi")...))})
	f.WaitField(f.configMap("a"), "data.greeting", "hi")
	for _, text := range []string{"hey", "ho"} {
		mount(config, text, map[string]string{"config.yaml": f.name + ": {greeting: " + text + "}"})
		f.WaitField(f.configMap("a"), "data.greeting", text)
	}
}

func TestBrokenPolicyKeepsTheLastGoodSetAndWithNoneNothingIsWritten(t *testing.T) {
	f := started(t)
	const broken = "package tenon.apply\ndeny contains \"x\" if input.objcet.kind"
	f.host.SetPolicy("p.rego", "package tenon.apply\ndeny contains \"closed\" if input.object.metadata.name == \"b\"")
	f.host.WaitLog(`"loaded the policies" files=1`)
	f.ready("a", `names: [a]`)
	f.host.SetPolicy("p.rego", broken)
	f.host.WaitLog("p.rego:2: undefined ref: input.objcet")
	parent := f.WaitCondition(f.bundle("b", `names: [b]`), "Ready", "False", "closed")

	f.host.Stop()
	f.host.Proxy.Reset()
	f.bundle("c", `names: [c]`)
	f.host.Launch()
	harness.Eventually(t, func() error {
		_, err := f.host.Metrics(t.Context())
		return err
	})
	f.waitMetric(f.host, 3, "tenon_parents", `state="skipped"`)
	if f.host.Ready(t.Context()) == nil || len(f.host.Proxy.Writes()) > 0 {
		t.Errorf("with no policies, want the host unready and no writes, got %v", f.host.Proxy.Writes())
	}
	f.host.RemovePolicy("p.rego")
	f.host.WaitReady()
	f.WaitCondition(parent, "Ready", "True")
}

func TestUnloadingLeavesCRDAndChildrenAndParentsCanStillBeDeleted(t *testing.T) {
	f := started(t)
	a, b := f.ready("a", `names: [a]`), f.ready("b", `names: [b]`)
	crd, child := f.Get(f.crd()), f.Get(f.configMap("b"))
	f.host.NoWrites(func() {
		f.host.RemovePlugin(f.name)
		f.host.WaitLog("unloaded")
	})
	f.Delete(a)
	f.WaitGone(a)
	f.WaitGone(f.configMap("a"))

	f.host.NoWrites(f.host.Restart)
	f.Unchanged(crd)
	f.Unchanged(child)
	f.Delete(b)
	f.WaitGone(b)
	f.WaitGone(child)
}

func TestSchemaThatDropsAFieldIsRefusedAndOneThatAddsAFieldGoesLive(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [a], read: input`)
	narrower := f.build(append(greeting("2.0.0", "hi"), "read?:      string\n", "")...)
	f.host.AddPlugin(narrower)
	f.host.WaitLog("could lose or refuse stored fields")
	f.ready("b", `names: [b]`)
	f.WaitField(f.configMap("b"), "data.greeting", "hello")

	// With no revision to keep, the file serves, and the CRD keeps the field.
	f.host.Restart()
	f.WaitField(f.configMap("b"), "data.greeting", "hi")
	f.WaitField(parent, "spec.read", "input")

	f.host.AddPlugin(f.build(append(greeting("3.0.0", "hey"), "read?:      string\n", "read?: string\nextra?: string\n")...))
	harness.Eventually(t, func() error {
		return f.TryApply(`{apiVersion: %s, kind: Bundle, metadata: {namespace: %s, name: c}, spec: {names: [c], extra: kept}}`, f.kind.APIVersion, f.ns)
	})
	f.WaitField(f.configMap("c"), "data.greeting", "hey")
}

func TestPluginThatLacksItsConfigurationSaysSoOnItsParents(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	options := f.options()
	options.Plugins = []string{f.build(`greeting:  *"hello" | string`, `greeting!: string`, `{kind: #Bundle, home: "home"}`, "#Bundle")}
	options.Config = "stray: {}"
	f.host = f.StartHost(options)
	parent := f.WaitCondition(f.bundle("a", `names: [a]`), "Stalled", "True", "ConfigurationProblem", "greeting")
	if !strings.Contains(f.host.Logs(), "keys=stray") {
		t.Error("the log does not name the key that no plugin takes")
	}
	f.host.SetConfig(f.name + ": {greeting: hi}")
	f.WaitCondition(parent, "Ready", "True")
}
