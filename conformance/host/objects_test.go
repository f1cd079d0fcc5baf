package host_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func TestFieldsThatTheServerNormalisesSettleWithNoWritesAndNoPolling(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `objects: [{object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a},
		spec: {paused: false, selector: {matchLabels: {app: a}}, template: %s}}}]`, podTemplate("web", "Always"))
	f.host.NoWrites(f.host.Restart)

	passes := f.host.Metric("tenon_passes_total")
	f.host.NoWrites(func() { f.Patch(parent, `metadata: {annotations: {tenon.dev/requested-at: now}}`) })
	if requests := f.host.Proxy.Requests(); len(requests) > 0 {
		t.Errorf("a pass on a settled parent made the requests %v", requests)
	}
	f.waitMetric(f.host, passes+1, "tenon_passes_total")
}

func TestWhatAPassReadOrWroteRunsItAgain(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [child], read: input`)
	for _, value := range []string{"arrived", "changed"} {
		f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: input}, data: {value: %s, bulk: %s}}`, f.ns, value, strings.Repeat("x", 8<<10))
		f.WaitField(parent, "status.read", value)
	}
	f.host.NoWrites(f.host.Restart) // a large object is now fetched on demand
	f.Delete(f.configMap("input"))
	f.WaitField(parent, "status.read", "")

	f.Patch(f.configMap("child"), `data: {greeting: edited, theirs: kept}`)
	f.WaitField(f.configMap("child"), "data.greeting", "hello")
	f.WaitField(f.configMap("child"), "data.theirs", "kept")
	f.Delete(f.configMap("child"))
	f.WaitField(f.configMap("child"), "data.greeting", "hello")
}

func TestPausedParentIsLeftAlone(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [old]`)
	f.WaitCondition(f.Patch(parent, `metadata: {annotations: {tenon.dev/paused: "true"}}`), "Paused", "True")
	f.host.NoWrites(func() { f.bundle("a", `names: [new]`) })
	f.Patch(parent, `metadata: {annotations: {tenon.dev/paused: null}}`)
	f.WaitExists(f.configMap("new"))
	f.WaitGone(f.configMap("old"))
}

func TestTugOfWarSlowsTheParentNamesTheRivalAndEndsWithARepair(t *testing.T) {
	f := started(t, "--recheck-interval=2s")
	parent, child := f.ready("a", `names: [child]`), f.configMap("child")
	harness.Eventually(t, func() error {
		if ready := f.Get(parent).Condition("Ready"); ready.Reason == "Contested" && strings.Contains(ready.Message, "rival keeps changing data.greeting") {
			return nil
		}
		patch := client.RawPatch("application/merge-patch+json", []byte(`{"data":{"greeting":"mine"}}`))
		harness.Check(t, f.Client.Raw.Patch(t.Context(), child.New(nil).Unstructured, patch, client.FieldOwner("rival")))
		return fmt.Errorf("not contested: %s", f.Get(parent))
	})
	f.WaitField(child, "data.greeting", "hello")
	f.WaitCondition(parent, "Ready", "True")
}

func TestCopiedMarksDoNotGetAnObjectPruned(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [child]`)
	imitation := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: imitation, annotations: %s}}`,
		f.ns, f.Get(f.configMap("child")).Field("metadata.annotations").Raw)
	f.Delete(parent)
	f.WaitGone(parent)
	f.Unchanged(imitation)
}

func TestSecondParentOfOneChildReportsTheOwnerAndGetsItWhenThatIsGone(t *testing.T) {
	f := started(t)
	first := f.ready("first", `names: [child]`)
	child := f.Get(f.configMap("child"))
	second := f.WaitCondition(f.bundle("second", `names: [child]`), "Stalled", "True", "Conflict", f.ns+"/first")
	third := f.WaitCondition(f.bundle("third", `names: [child]`), "Stalled", "True", "Conflict")
	f.Delete(third)
	f.WaitGone(third)
	f.Unchanged(child)
	f.Delete(first)
	f.WaitCondition(second, "Ready", "True")
}

func TestObjectMadeJustBeforeOurCreateIsAConflictNotAnOverwrite(t *testing.T) {
	f := started(t)
	var raced atomic.Bool
	f.host.Proxy.Before(func(r kube.Request) int {
		if r.IsWrite() && r.Name == "child" && !raced.Swap(true) {
			_, _ = f.Client.Apply(t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: child}, data: {greeting: theirs}}`, f.ns))
		}
		return 0
	})
	f.WaitCondition(f.bundle("a", `names: [child]`), "Stalled", "True", "Conflict")
	if got := f.Get(f.configMap("child")).Text("data.greeting"); got != "theirs" {
		t.Errorf("their object now says %q", got)
	}
}

func TestImmutableFieldStallsUnlessRecreateIsAskedFor(t *testing.T) {
	f := started(t)
	spec := `objects: [{recreate: %t, object: {apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: %d, template: %s}}}]`
	f.ready("a", spec, false, 1, podTemplate("one", "Never"))
	job := f.Get(kube.Job.Named(f.ns, "job"))
	f.WaitCondition(f.bundle("a", spec, false, 1, podTemplate("two", "Never")), "Stalled", "True", "Immutable", "spec.template")
	f.WaitCondition(f.bundle("a", spec, true, -1, podTemplate("one", "Never")), "Stalled", "True", "WriteFailed", "spec.parallelism")
	f.Unchanged(job)
	f.ready("a", spec, true, 1, podTemplate("two", "Never"))
	if now := f.Get(job); now.GetUID() == job.GetUID() || now.Text("spec.template.spec.containers.0.image") != "two" {
		t.Errorf("the Job was not made again: %s", now)
	}
}

func TestWavesComeDownInReverseWithACleanupDecisionUnderForegroundDeletion(t *testing.T) {
	f := started(t, "--policy-grace=0")
	f.host.SetPolicy("hold.rego", `package tenon.cleanup
hold contains "not yet" if input.object.metadata.name == "first"`)
	f.host.WaitLog(`"loaded the policies" files=1`)
	parent := f.ready("a", `objects: [{await: true, object: %s}, {object: %s}]`, configMapText("first"), configMapText("second"))
	first, second := f.Get(f.configMap("first")), f.Patch(f.configMap("second"), `metadata: {finalizers: [example.com/slow]}`)
	if len(first.GetOwnerReferences()) > 0 {
		t.Errorf("the host set an owner reference: %s", first)
	}
	f.Delete(parent, client.PropagationPolicy(metav1.DeletePropagationForeground))
	f.WaitCondition(parent, "Ready", "False", "not yet")
	f.Unchanged(second)

	f.host.RemovePolicy("hold.rego")
	f.WaitCondition(parent, "Ready", "False", "example.com/slow")
	f.Unchanged(first)
	f.Patch(second, `metadata: {finalizers: null}`)
	f.WaitGone(parent)
	if f.Exists(first) {
		t.Error("the parent went before its child")
	}
}

func TestHoldAboutTimeIsAskedAgain(t *testing.T) {
	f := started(t, "--recheck-interval=200ms", "--policy-grace=0")
	f.host.SetPolicy("cool.rego", `package tenon.cleanup
hold contains "cooling off" if time.parse_rfc3339_ns(input.now) < time.parse_rfc3339_ns(input.parent.metadata.deletionTimestamp) + 2e9`)
	f.host.WaitLog(`"loaded the policies" files=1`)
	parent := f.ready("a", `names: [child]`)
	f.Delete(parent)
	f.WaitGone(parent)
	f.WaitGone(f.configMap("child"))
}

func TestKindMayArriveLateAndCountsAsDeletedWhenItsCRDIsGone(t *testing.T) {
	f := started(t)
	parent := f.bundle("a", `objects: [{object: {apiVersion: %s, kind: Gadget, metadata: {name: g}}}]`, f.kind.APIVersion)
	f.WaitCondition(parent, "Ready", "False", "install its CRD")
	crd, _ := f.gadgets()
	f.WaitCondition(parent, "Ready", "True")

	f.host.Stop()
	f.Delete(crd)
	f.WaitGone(crd)
	f.Delete(parent)
	f.host.Start()
	f.WaitGone(parent)
}

func TestKindThatMayNotBeListedFailsFastAndHoldsNoOtherParentUp(t *testing.T) {
	f := started(t, "--workers=1")
	f.host.Proxy.Before(func(r kube.Request) int {
		if r.Resource == "jobs" {
			return http.StatusForbidden
		}
		return 0
	})
	blocked := f.bundle("a", `objects: [{object: {apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: %s}}}]`, podTemplate("one", "Never"))
	f.WaitCondition(blocked, "Stalled", "True", "Forbidden", "Job")
	f.ready("b", `names: [child]`)
	f.host.Proxy.Before(nil)
	f.WaitCondition(blocked, "Ready", "True")
}

func TestSecretsAreFetchedOnDemandAndNeverEchoed(t *testing.T) {
	f := started(t, "--log-level=debug")
	const canary = "canary-5f2b"
	f.ApplySecret(f.ns, "unrelated", "value", "other")
	f.ApplySecret(f.ns, "source", "value", canary)
	spec := `objects: [{from: source, object: {metadata: {name: %s}, type: %s}}]`
	f.ready("a", spec, "a", "Opaque")
	f.ready("b", spec, "b", "Opaque")
	a, b := f.Get(kube.Secret.Named(f.ns, "a")), f.Get(kube.Secret.Named(f.ns, "b"))
	if a.SecretValue("copy") != canary || len(a.SecretValue("password")) != 24 || a.SecretValue("password") == b.SecretValue("password") {
		t.Fatalf("want the source's value and passwords that differ, got %s and %s", a, b)
	}
	rejected := f.WaitCondition(f.bundle("c", spec, "c", "kubernetes.io/tls"), "Stalled", "True", "withheld")
	f.WaitEvent(rejected, "withheld")
	if all := f.host.Logs() + rejected.String() + fmt.Sprint(f.Events(rejected), a.GetAnnotations()); strings.Contains(all, canary) {
		t.Errorf("the value has leaked: %s", all)
	}
	for _, r := range f.host.Proxy.Requests() {
		if r.Resource == "secrets" && (r.Name == "unrelated" || r.Name == "" && !strings.Contains(r.Accept, "as=PartialObjectMetadata")) {
			t.Errorf("%s would cache Secrets that nothing uses", r)
		}
	}

	f.ApplySecret(f.ns, "source", "value", "rotated")
	rotated := f.Wait(a, func(o kube.Object) error {
		if o.SecretValue("copy") != "rotated" {
			return fmt.Errorf("the copy is not rotated")
		}
		return nil
	})
	if rotated.SecretValue("password") != a.SecretValue("password") {
		t.Error("the password was made twice")
	}
}
