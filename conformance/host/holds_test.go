package host_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

const (
	// longGrace outlasts any gap that a test leaves, however slow the machine.
	longGrace = "--policy-grace=1h"

	header       = "package tenon.cleanup\n\n"
	freeze       = header + `hold contains "change freeze" if true`
	freezeByData = header + `hold contains "change freeze" if data.freeze`
)

// held deletes a Bundle whose one child policy holds.
func (f *fixture) held(why string) (parent, child kube.Object) {
	f.t.Helper()
	parent = f.ready("a", `names: [child]`)
	child = f.Get(f.configMap("child"))
	f.Delete(parent)
	return f.WaitCondition(parent, "Ready", "False", "Held", why), child
}

func (f *fixture) startWith(policies map[string]string, args ...string) {
	options := f.options(args...)
	options.Policies = policies
	f.host = f.StartHost(options)
}

func TestGapInAPolicyFileLiftsNoHold(t *testing.T) {
	t.Parallel()
	for name, gap := range map[string]struct{ file, text string }{
		"half copied": {"p.rego", header},
		"removed":     {"p.rego", ""},
		"other data":  {"data.yaml", "other: 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, whole := newFixture(t, harness.Shared(t)), map[string]string{"p.rego": freezeByData, "data.yaml": "freeze: true"}
			f.startWith(whole, longGrace)
			parent, child := f.held("change freeze")
			if file := filepath.Join(f.host.PolicyDir, gap.file); gap.text == "" {
				harness.Check(t, os.Remove(file))
			} else {
				write(t, file, gap.text)
			}
			f.WaitCondition(parent, "Ready", "False", "the former policy says: change freeze", "--policy-grace")
			f.host.SetPolicy(gap.file, whole[gap.file])
			f.host.WaitIdle()
			f.Unchanged(child)
		})
	}
}

func TestFileThatHasJustBecomeEmptyIsNotTakenUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	options := f.options(longGrace)
	options.Config = f.name + ": {greeting: configured}"
	options.Policies = map[string]string{"p.rego": freezeByData, "data.yaml": "freeze: true"}
	f.host = f.StartHost(options)
	_, child := f.held("change freeze")
	f.ready("b", `names: [b]`)
	configured := f.WaitField(f.configMap("b"), "data.greeting", "configured")

	f.host.NoWrites(func() {
		write(t, filepath.Join(f.host.PolicyDir, "data.yaml"), "")
		write(t, f.host.ConfigFile, "")
		f.host.WaitLog("has just become empty")
	})
	f.Unchanged(child, configured)
}

func TestHalfWrittenConfigurationIsNotTakenUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	options, start := f.options(longGrace), f.name+":\n  misbehave: ''\n"
	options.Config = start + "  greeting: configured\n"
	f.host = f.StartHost(options)
	f.ready("a", `names: [a]`)
	f.host.NoWrites(func() {
		f.host.SetConfig(start)
		f.host.WaitLog("lost its end")
	})
}

func TestNewRuleInAFolderThatDoesNotCompileHoldsEveryDelete(t *testing.T) {
	f := started(t, "--policy-grace=0")
	f.host.SetPolicy("broken.rego", "package broken {{")
	f.host.SetPolicy("p.rego", freeze)
	parent, child := f.held("the policy folder does not compile")
	f.host.RemovePolicy("broken.rego")
	f.WaitCondition(parent, "Ready", "False", "change freeze")
	f.Unchanged(child)
}

func TestFileThatStaysEmptyTakesEffectAfterTheGrace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	options := f.options("--policy-grace=1s", "--recheck-interval=1h")
	options.Config, options.Policies = f.name+": {greeting: configured}", map[string]string{"p.rego": freezeByData, "data.yaml": "freeze: true"}
	f.host = f.StartHost(options)
	parent, _ := f.held("change freeze")
	f.ready("b", `names: [b]`)
	write(t, filepath.Join(f.host.PolicyDir, "data.yaml"), "")
	write(t, f.host.ConfigFile, "")
	f.WaitGone(parent)
	f.WaitField(f.configMap("b"), "data.greeting", "hello")
}

// governed is a fixture on a cluster of its own, whose host has a Policy that holds every delete.
func governed(t *testing.T, args ...string) (f *fixture, policy kube.Object) {
	t.Parallel()
	f = newFixture(t, harness.Own(t))
	f.host = f.StartHost(harness.HostOptions{Plugins: []string{f.build()}, Args: args})
	return f, f.WaitCondition(f.policy(freeze), "Ready", "True")
}

func (f *fixture) policy(rego string) kube.Object {
	f.t.Helper()
	return f.Apply(`{apiVersion: tenon.dev/v1alpha1, kind: Policy, metadata: {name: freeze}, spec: {rego: %q}}`, rego)
}

func TestPolicyThatIsReplacedByForceLiftsNoHold(t *testing.T) {
	f, policy := governed(t, longGrace)
	parent, child := f.held("change freeze")
	f.Delete(policy)
	f.WaitCondition(parent, "Ready", "False", "the former policy says: change freeze")
	f.WaitCondition(f.policy(freeze), "Ready", "True")
	f.host.WaitIdle()
	f.Unchanged(child)
}

func TestPolicyThatIsBrokenWithNoStatusOrWentWithItsCRDHoldsEveryDelete(t *testing.T) {
	f, policy := governed(t, "--policy-grace=0")
	parent, child := f.held("change freeze")

	t.Log("a Policy whose edit did not compile is restored without the status that has its last good spec")
	saved := f.WaitCondition(f.policy(header+"hold contains"), "Stalled", "True")
	f.host.Stop()
	f.Wipe(saved)
	f.Restore(false, saved)
	f.host.Start()
	f.WaitCondition(parent, "Ready", "False", "Policy freeze has never compiled")
	f.WaitCondition(f.policy(freeze), "Ready", "True")

	t.Log("its CRD is deleted, and then the host restarts")
	f.Delete(kube.CRD.Named("", "policies.tenon.dev"))
	f.WaitCondition(parent, "Ready", "False", "Policy freeze went with its CRD")
	f.host.Restart()
	f.host.WaitIdle()
	f.WaitCondition(parent, "Ready", "False", "Policy freeze went with its CRD")
	f.Unchanged(child)

	t.Log("only deleting the Policy itself lifts the hold")
	f.WaitCondition(f.policy(freeze), "Ready", "True")
	f.Delete(policy)
	f.WaitGone(parent)
}

func TestNewPolicyHoldsBeforeTheHostHasHeardOfIt(t *testing.T) {
	f, policy := governed(t, "--policy-grace=0")
	f.Delete(policy)
	parent := f.ready("a", `names: [child]`)
	child := f.Get(f.configMap("child"))
	f.host.WaitIdle()

	f.host.Proxy.Delay("policies")
	f.policy(freeze)
	f.Delete(parent)
	f.host.WaitIdle()
	f.host.Proxy.Resume()
	f.WaitCondition(parent, "Ready", "False", "change freeze")
	f.Unchanged(child)
}

func TestHoldCannotBeRaced(t *testing.T) {
	t.Parallel()
	for name, race := range map[string]func(f *fixture, protect func()){
		"by a late watch": func(f *fixture, protect func()) {
			f.host.Proxy.Delay("configmaps")
			protect()
		},
		"by the delete itself": func(f *fixture, protect func()) {
			f.host.Proxy.Before(func(r kube.Request) int {
				if r.Method == "DELETE" {
					protect()
				}
				return 0
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, harness.Shared(t))
			f.startWith(map[string]string{"p.rego": header + `hold contains "protected" if input.object.metadata.labels.protected`})
			parent := f.ready("a", `names: [child]`)
			child := f.Get(f.configMap("child"))
			f.host.WaitIdle()
			race(f, sync.OnceFunc(func() { f.Patch(child, `metadata: {labels: {protected: "yes"}}`) }))
			f.Delete(parent)
			f.WaitCondition(parent, "Ready", "False", "Held", "protected")
			f.Kept(child)
		})
	}
}

func TestVersionThatIsNotServedIsAFailedReadForPluginAndPolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	crd, gadgets := f.gadgets()
	f.startWith(map[string]string{"p.rego": header + `hold contains "a Gadget is left" if {
		input.object.kind == "ConfigMap"
		count(tenon.list("` + gadgets.APIVersion + `", "Gadget", input.object.metadata.namespace)) > 0
	}`})
	owner := f.ready("owner", `objects: [{object: {apiVersion: %s, kind: Gadget, metadata: {name: g}}}]`, gadgets.APIVersion)
	parent, child := f.held("a Gadget is left")

	f.Serve(crd, "v2", "v2")
	f.WaitCondition(owner, "Ready", "False", "NotServed", "Gadget")
	f.WaitCondition(parent, "Ready", "False", "Held", "is not served")
	f.Unchanged(child)

	// What is on record is found in whichever version is served.
	f.Delete(owner)
	f.WaitGone(owner)
	if f.Exists(kube.Kind{APIVersion: f.name + ".example.com/v2", Kind: "Gadget"}.Named(f.ns, "g")) {
		t.Error("the Gadget outlived its parent")
	}
}
