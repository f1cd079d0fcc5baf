package host_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// cli runs a command on the fixture's cluster and namespace, and returns all that it printed.
func (f *fixture) cli(wantCode int, args ...string) string {
	f.t.Helper()
	args = append([]string{args[0], "--kubeconfig", f.KubeconfigFile(), "-n", f.ns}, args[1:]...)
	cmd := exec.CommandContext(harness.Context(f.t), f.host.Binary, args...)
	out, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		harness.Check(f.t, err)
	}
	if code := cmd.ProcessState.ExitCode(); code != wantCode {
		f.t.Fatalf("tenon %s: want exit code %d, got %d:\n%s", strings.Join(args, " "), wantCode, code, out)
	}
	return string(out)
}

// plan runs with the host's files, unless args name others, and fails the test if it writes.
func (f *fixture) plan(wantCode int, args ...string) string {
	f.t.Helper()
	link := f.Proxy()
	kubeconfig := f.file("kubeconfig", "%s", link.Kubeconfig())
	out := f.cli(wantCode, append([]string{
		"plan", "--kubeconfig", kubeconfig, "--plugin-objects=false", "--plugins", f.host.PluginDir, "--policies", f.host.PolicyDir, "--config", f.host.ConfigFile,
	}, args...)...)
	if writes := link.Writes(); len(writes) > 0 {
		f.t.Errorf("the plan wrote %v", writes)
	}
	return out
}

// file writes a file into a folder of its own.
func (f *fixture) file(name, format string, args ...any) string {
	file := filepath.Join(f.t.TempDir(), name)
	write(f.t, file, fmt.Sprintf(format, args...))
	return file
}

func (f *fixture) named(name string) string { return "bundle." + f.name + "/" + name }

func (f *fixture) contains(out string, texts ...string) {
	f.t.Helper()
	for _, text := range texts {
		if text = strings.ReplaceAll(text, "NS/", f.ns+"/"); !strings.Contains(out, text) {
			f.t.Errorf("want %q in:\n%s", text, out)
		}
	}
}

var changeLine = regexp.MustCompile(`(?m)^(create|change|delete) .*$`)

// contents are the namespace's objects, without what a plan leaves out.
func (f *fixture) contents() map[string]string {
	contents := map[string]string{}
	for _, kind := range []kube.Kind{f.kind, kube.ConfigMap, kube.Secret, kube.Deployment} {
		for _, o := range f.List(kind, f.ns) {
			contents[kind.Kind+" "+f.ns+"/"+o.GetName()] = o.Text("[spec,data,metadata.finalizers,status.read,status.conditions.#.message]")
		}
	}
	return contents
}

// happened lists changes as a plan does.
func happened(before, after map[string]string) (lines []string) {
	for name, now := range after {
		if was, existed := before[name]; !existed {
			lines = append(lines, "create "+name)
		} else if was != now {
			lines = append(lines, "change "+name)
		}
	}
	for name := range before {
		if _, exists := after[name]; !exists {
			lines = append(lines, "delete "+name)
		}
	}
	slices.Sort(lines)
	return lines
}

func (f *fixture) cameTrue(plan string, before map[string]string) {
	f.t.Helper()
	f.host.WaitIdle()
	if diff := cmp.Diff(slices.Sorted(slices.Values(changeLine.FindAllString(plan, -1))), happened(before, f.contents())); diff != "" {
		f.t.Errorf("from the plan to what happened:\n%s\nthe plan:\n%s", diff, plan)
	}
}

func deploymentText(name, image string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: a}}, template: %s}}`, name, podTemplate(image, "Always"))
}

func TestPlanPredictsExactlyWhatRunThenDoes(t *testing.T) {
	f := started(t)
	f.ApplySecret(f.ns, "source", "value", "canary-old")
	f.ready("kept", `names: [kept], objects: [{from: source, object: {metadata: {name: copy}}}]`)
	f.ready("edited", `names: [pruned, held], objects: [{object: %s}]`, deploymentText("web", "web:1"))
	f.host.WaitIdle()
	f.contains(f.plan(0), "0 to create, 0 to change, 0 to delete, 0 held, 0 denied")
	f.host.Stop()

	// A revision, a configuration, a policy and manifests, all at once.
	f.host.AddPlugin(f.build(greeting("2.0.0", "unused")...))
	f.host.SetConfig(f.name + ": {greeting: hi}")
	f.host.SetPolicy("deny.rego", "package tenon.apply\ndeny contains \"banned\" if input.object.metadata.name == \"denied\"")
	f.host.SetPolicy("hold.rego", "package tenon.cleanup\nhold contains \"precious\" if input.object.metadata.name == \"held\"")
	manifests := fmt.Sprintf(`
{apiVersion: %s, kind: Bundle, metadata: {namespace: %s, name: edited}, spec: {names: [added], objects: [{object: %s}]}}
---
{apiVersion: %[1]s, kind: Bundle, metadata: {namespace: %[2]s, name: new}, spec: {names: [first]}}
---
{apiVersion: %[1]s, kind: Bundle, metadata: {namespace: %[2]s, name: refused}, spec: {names: [denied]}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: %[2]s, name: source}, stringData: {value: canary-new}}`, f.kind.APIVersion, f.ns, deploymentText("web", "web:2"))
	before := f.contents()
	plan := f.plan(1, "-f", f.file("next.yaml", "%s", manifests))
	f.contains(plan, "-  greeting: hello\n+  greeting: hi\n", "image: web:1\n+", "+  copy: '*** (after)'", "   password: '***'\n",
		"deny ConfigMap NS/denied, for Bundle NS/refused: banned (policy deny.rego:2)", "hold ConfigMap NS/held, for Bundle NS/edited: precious",
		"4 to create, 5 to change, 1 to delete, 1 held, 1 denied")
	if strings.Contains(plan, "canary") || strings.Contains(plan, "Y2FuYXJ5") || strings.Contains(plan, "-        imagePullPolicy") {
		t.Errorf("the plan shows a Secret's value, or loses the server's defaults:\n%s", plan)
	}

	f.Apply(manifests)
	f.host.Start()
	f.cameTrue(plan, before)
	f.contains(f.plan(1), "0 to create, 0 to change, 0 to delete, 1 held, 1 denied")
}

func TestPlanPreviewsATeardownAndItsHold(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `objects: [{await: true, object: %s}, {object: %s}]`, configMapText("low"), configMapText("high"))
	f.ready("other", `names: [other]`)
	f.Patch(f.configMap("low"), `data: {value: seen}`)
	f.ready("reader", `read: low`)
	f.Patch(f.configMap("high"), `metadata: {finalizers: [example.com/theirs]}`)
	f.host.WaitIdle()
	holding := filepath.Dir(f.file("hold.rego", "package tenon.cleanup\nhold contains \"precious\" if input.object.metadata.name == \"low\""))
	if held := f.plan(1, "--delete", f.named("a"), "--policies", holding); strings.Contains(held, "\ndelete ConfigMap") || !strings.Contains(held, "1 held") {
		t.Errorf("want a hold that leaves the parent whole:\n%s", held)
	}

	before, plan := f.contents(), f.plan(1, "--delete", f.named("a"))
	if strings.Index(plan, "delete ConfigMap "+f.ns+"/high") > strings.Index(plan, "delete ConfigMap "+f.ns+"/low") {
		t.Errorf("want the last wave first:\n%s", plan)
	}
	f.Delete(parent)
	f.WaitCondition(parent, "Ready", "False", "example.com/theirs")
	f.Patch(f.configMap("high"), `metadata: {finalizers: null}`)
	f.WaitGone(parent)
	f.cameTrue(plan, before)
}

func TestAuditListsStandingViolations(t *testing.T) {
	f := started(t)
	f.ready("a", `names: [fine, odd]`)
	f.host.WaitIdle()
	f.plan(0, "--audit")
	strict := filepath.Dir(f.file("p.rego", "package tenon.apply\ndeny contains \"odd name\" if input.object.metadata.name == \"odd\""))
	f.plan(0, "--policies", strict)
	f.contains(f.plan(1, "--audit", "--policies", strict), "deny ConfigMap NS/odd, for Bundle NS/a: odd name (policy p.rego:2)", "0 held, 1 denied")
}

func TestPlanShowsAPluginThatIsNotInstalledYet(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	f.host = f.NewHost(f.options())
	manifests := f.file("a.yaml", `
{apiVersion: %s, kind: Bundle, metadata: {namespace: %s-next, name: a}, spec: {names: [a]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %[2]s-next}}`, f.kind.APIVersion, f.ns)
	f.contains(f.plan(1, "-f", manifests), "create CustomResourceDefinition "+f.crd().Name, "create ConfigMap "+f.ns+"-next/a", "4 to create")
}

func TestPlanRefusesWhatAClusterWould(t *testing.T) {
	f := started(t)
	f.ready("a", `names: [a]`)
	for manifest, want := range map[string]string{
		`{apiVersion: ` + f.kind.APIVersion + `, kind: Bundle, metadata: {name: a}, spec: {nmaes: [b]}}`: "nmaes",
		`{apiVersion: example.com/v9, kind: Nothing, metadata: {name: a}}`:                               "does not serve Nothing",
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: nowhere}}`:                     `"nowhere" not found`,
	} {
		f.contains(f.plan(2, "-f", f.file("bad.yaml", "%s", manifest)), "bad.yaml:1", want)
	}
	f.contains(f.plan(2, "-f", f.file("empty.yaml", "")), "no objects in")
	f.contains(f.plan(2, "--delete", f.named("b")), `there is no Bundle "b"`)
	f.contains(f.plan(2, "--record", "case.txtar"), "--record is for one parent")
	invalid := f.file("b.yaml", `{apiVersion: %s, kind: Bundle, metadata: {name: b}, spec: {objects: [{object: %s}]}}`, f.kind.APIVersion, deploymentText("b", `""`))
	f.contains(f.plan(1, "-f", invalid), "failed: Bundle NS/b: WriteFailed", "image: Required value")
}

func TestRecordedCaseReplaysOfflineWithoutSecretValues(t *testing.T) {
	f := started(t)
	f.ApplySecret(f.ns, "source", "value", "canary")
	f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: input}, data: {value: seen}}`, f.ns)
	f.ready("a", `names: [a], read: input, objects: [{from: source, object: {metadata: {name: copy}}}]`)
	f.ready("unrelated", `names: [unrelated]`)
	f.host.Stop()
	f.host.SetConfig(f.name + ": {greeting: hi}")
	f.host.SetPolicy("names.yaml", "banned: [b]")
	f.host.SetPolicy("p.rego", "package tenon.apply\ndeny contains \"banned\" if input.object.metadata.name in data.banned")

	file := f.file("testdata/a.txtar", "")
	f.plan(1, f.named("a"), "--record", file)
	recorded := read(t, file)
	f.contains(recorded, "value: seen", "-- want --\nupdate ConfigMap NS/a\n--- # changes to ConfigMap NS/a\ndata:\n  greeting: hi\n")
	if strings.Contains(recorded, "canary") || strings.Contains(recorded, "Y2FuYXJ5") || strings.Contains(recorded, "unrelated") {
		t.Errorf("the case has a Secret's value, or what the pass did not read:\n%s", recorded)
	}
	tenon(t, "plugin", "test", filepath.Dir(filepath.Dir(file)), "--wasm", f.build())
}

func TestRecordedCaseDoesWhatTheClusterWould(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	options := f.options()
	// The plugin supplies a field of its configuration, and makes parents of its own kind.
	options.Plugins = []string{f.build("home?: ", "crd: #crdOf: #Bundle\n\thome?: ", `["Gadget"]`, `["Bundle"]`)}
	f.host = f.StartHost(options)
	f.ready("a", `objects: [{object: %s}, {object: {apiVersion: %s, kind: Bundle, metadata: {name: inner}, spec: {names: [deep]}}}]`, deploymentText("web", "web:1"), f.kind.APIVersion)
	f.host.WaitIdle()

	file := f.file("a.txtar", "")
	f.plan(0, f.named("a"), "--record", file)
	f.contains(read(t, file), "-- want --\nno writes\n")
	f.plan(1, "--delete", f.named("a"), "--record", file)
	f.contains(read(t, file), "delete Deployment NS/web", "delete ConfigMap NS/deep")
}
