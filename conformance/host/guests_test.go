package host_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func TestBadGuestsGetAConditionAndPruneNothingWhileTheSchedulerWorks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	options := f.options()
	options.Plugins = append(options.Plugins, "scheduler")
	options.Config = `scheduler: {selectors: {requests: {matchLabels: {test: ` + f.ns + `}}}, purposeMappings: {own: {template: {spec: {profile: p, tenancy: Exclusive}}}}}`
	f.host = f.StartHost(options)

	for how, want := range map[string][]string{
		"loop":    {"PluginFailed", "fuel"},
		"recurse": {"PluginFailed"},
		"hoard":   {"PluginFailed", "memory"},
		"panic":   {"PluginFailed", "on request"},
		"garbage": {"PluginFailed", "Garbage"},
		"finish":  {"PluginFailed", "finish"},
		"write":   {"NotGranted", "write ServiceAccount"},
		"read":    {"NotGranted", "read Namespace"},
		"fail":    {"Failed", "on request"},
		"wait":    {"Waiting", "on request"},
	} {
		f.ready(how, `names: [%s]`, how)
		child := f.Get(f.configMap(how))
		parent := f.bundle(how, `misbehave: %s`, how)
		request := f.Apply(`{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterRequest,
			metadata: {namespace: %s, name: %s, labels: {test: %[1]s}}, spec: {purpose: own}}`, f.ns, how)
		t.Logf("%s: %s", how, f.WaitCondition(parent, "Ready", "False", want...).Condition("Ready").Message)
		f.WaitField(request, "status.phase", "Granted")
		f.Unchanged(child)
	}
	if f.Exists(kube.ServiceAccount.Named(f.ns, "write")) {
		t.Error("a write outside the grants was made")
	}
	f.WaitEvent(f.kind.Named(f.ns, "loop"), "Warning PluginFailed")
	if !strings.Contains(f.host.Logs(), "main.misbehave") {
		t.Error("the log lacks the guest's stack")
	}
	for _, metric := range []string{"tenon_traps_total", "tenon_fuel_total", "tenon_writes_total", "tenon_decisions_total"} {
		if f.host.Metric(metric, `plugin="`+f.name+`"`) == 0 {
			t.Errorf("%s is 0", metric)
		}
	}
	f.host.NoWrites(f.host.Restart)

	// A parent whose plugin fails is still torn down, and one that is mended prunes.
	f.Delete(f.kind.Named(f.ns, "panic"))
	f.WaitGone(f.configMap("panic"))
	f.ready("loop", "number: 1")
	f.WaitGone(f.configMap("loop"))
}

func TestStateLeftByOneCallIsInvisibleToTheNext(t *testing.T) {
	f := started(t)
	for _, spec := range []string{"number: 1", "number: 2", "number: 3"} {
		if calls := f.ready("a", "%s", spec).Text("status.calls"); calls != "1" {
			t.Fatalf("the guest has counted %s calls", calls)
		}
	}
}

func TestLargeIntegersStayExactThroughCUEGuestRegoAndApply(t *testing.T) {
	f := started(t)
	const large = "9007199254740993"
	_, gadgets := f.gadgets()
	f.host.SetPolicy("exact.rego", `package tenon.apply
deny contains sprintf("size is %d", [input.object.size]) if input.object.size != `+large)
	spec := `number: %s, objects: [{object: {apiVersion: %s, kind: Gadget, metadata: {name: g}, size: %s}}]`
	f.WaitCondition(f.bundle("a", spec, large, gadgets.APIVersion, large), "Ready", "True")
	f.WaitCondition(f.bundle("a", spec, large, gadgets.APIVersion, "9007199254740992"), "Ready", "False", "size is 9007199254740992")
	if status, size := f.Get(f.kind.Named(f.ns, "a")).Field("status.number").Raw, f.Get(gadgets.Named(f.ns, "g")).Field("size").Raw; status != large || size != large {
		t.Errorf("want %s, got %s in the status and %s in the child", large, status, size)
	}
}

func TestTextThatYAMLWouldMangleStaysExact(t *testing.T) {
	f := started(t)
	const text = `"a\u007f b\u0085 c \u2028 d\ufeff\uffff <😀> \/"`
	f.ready("a", `objects: [{object: %s}]`, configMapText("a"))
	patch := `{"spec":{"objects":[{"object":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"a":` + text + `}}}]}}`
	harness.Check(t, f.Client.Raw.Patch(t.Context(), f.Get(f.kind.Named(f.ns, "a")).Unstructured, client.RawPatch(types.MergePatchType, []byte(patch))))
	f.WaitField(f.configMap("a"), "data.a", "a\u007f b\u0085 c \u2028 d\ufeff\uffff <😀> /")
}

func TestSpecIsCheckedByCUEUnderSomeoneElsesCRD(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Shared(t))
	crd := f.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: bundles.%s.example.com}, spec: {
		group: %[1]s.example.com, scope: Namespaced, names: {kind: Bundle, plural: bundles}, versions: [{name: v1, served: true, storage: true,
		subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, f.name)
	crd = f.WaitCondition(crd, "Established", "True")
	f.host = f.start()
	f.WaitCondition(f.bundle("a", `names: [ok, 7]`), "Stalled", "True", "Invalid", "spec.names[1]")
	f.ready("a", `names: [ok]`)
	f.Unchanged(crd)
}
