package host_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func TestExplainDrawsTheTreeAcrossTargetsAndNamesWhatBlocksIt(t *testing.T) {
	f := started(t)
	f.ApplySecret(f.ns, "remote", "kubeconfig", f.remote().Kubeconfig())
	f.WaitCondition(f.bundle("a", `names: [near], objects: [%s, {await: true, object: %s}]`, f.onRemote("far"), deploymentText("web", "web:1")), "Ready", "False", "Deployment")
	f.host.SetPolicy("p.rego", "package tenon.apply\ndeny contains \"banned\" if input.object.metadata.name == \"b\"")
	f.host.WaitLog(`"loaded the policies" files=1`)
	f.WaitCondition(f.bundle("b", `names: [b]`), "Ready", "False", "banned")
	f.host.Stop()

	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(read(t, filepath.Join(f.host.PluginDir, f.name+".wasm")))))
	f.contains(strings.Join(strings.Fields(f.cli(0, "explain", f.named("a"))), " "),
		"─ ConfigMap NS/near Ready", "─ ConfigMap NS/far on secret:NS/remote Ready", "─ Deployment NS/web NotReady", "Plugin: "+f.name+" "+digest, "Object: Deployment NS/web", "Remedy:")
	f.contains(f.cli(0, "explain", f.named("a"), "-o", "mermaid"), "flowchart LR", "n0 --> n3", "blocker")
	if blocker := gjson.Get(f.cli(0, "explain", f.named("b"), "-o", "json"), "blocker.[reason,rule]").Raw; blocker != `["Denied","p.rego:2"]` {
		t.Errorf("want the rule with its file, got %s", blocker)
	}
	f.contains(f.cli(1, "explain", f.named("c")), `there is no Bundle "c"`)
}

func TestExplainNamesAMissingPermission(t *testing.T) {
	f := started(t)
	remote := f.remote()
	remote.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: powerless}}`, f.ns)
	f.ApplySecret(f.ns, "remote", "kubeconfig", remote.AsServiceAccount(f.ns, "powerless").Kubeconfig())
	f.WaitCondition(f.bundle("a", `objects: [%s]`, f.onRemote("far")), "Stalled", "True", "Forbidden")
	f.contains(f.cli(0, "explain", f.named("a")), "list configmaps at the cluster scope, for system:serviceaccount:"+f.ns+":powerless")
}

// untraced fails the test if an object was replaced, or keeps a finalizer, an owner or one of Tenon's records.
func (f *fixture) untraced(c *harness.Cluster, before kube.Object) {
	f.t.Helper()
	now := c.Get(before)
	annotations := now.GetAnnotations()
	delete(annotations, "tenon.dev/paused")
	delete(annotations, "tenon.dev/adopt")
	if now.GetUID() != before.GetUID() || now.Text("spec") != before.Text("spec") ||
		len(now.GetFinalizers())+len(now.GetOwnerReferences()) > 0 || strings.Contains(fmt.Sprint(annotations), "tenon.dev") {
		f.t.Errorf("want the same object with no trace:\n%s\ngot:\n%s", before, now)
	}
}

func TestTakeoverReleaseAndUninstallLeaveNoFinalizerAndRecreateNothing(t *testing.T) {
	f := started(t)
	remote := f.remote()
	f.ApplySecret(f.ns, "remote", "kubeconfig", remote.Kubeconfig())
	other := f.ready("other", `objects: [%s]`, f.onRemote("far"))
	far := remote.Get(f.configMap("far"))

	// As the former operator left them.
	theirs := f.name + ".example.com/operator"
	parent := f.Apply(`{apiVersion: %s, kind: Bundle, metadata: {namespace: %s, name: a, finalizers: [%s], annotations: {tenon.dev/paused: "true"}}, spec: {objects: [{object: %s}]}}`,
		f.kind.APIVersion, f.ns, theirs, deploymentText("web", "web:1"))
	web := f.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: web, finalizers: [%s], ownerReferences: [
		{apiVersion: %s, kind: Bundle, name: a, uid: %s, controller: true}]}, spec: {selector: {matchLabels: {app: a}}, template: %s}}`,
		f.ns, theirs, f.kind.APIVersion, parent.GetUID(), podTemplate("web:1", "Always"))
	f.WaitCondition(f.Patch(parent, `metadata: {annotations: {tenon.dev/paused: null}}`), "Stalled", "True", "Conflict", "tenon.dev/adopt")
	f.Unchanged(web)

	adopt := func() {
		f.Patch(parent, `metadata: {annotations: {tenon.dev/adopt: "true", tenon.dev/paused: null}}`)
		f.WaitField(web, `metadata.annotations.tenon\.dev/owner`, f.name+" Bundle."+f.name+".example.com "+f.ns+"/a")
		f.WaitCondition(parent, "Ready", "True")
	}
	adopt()
	if now := f.Get(web); now.GetUID() != web.GetUID() || now.Text("spec") != web.Text("spec") ||
		len(now.GetFinalizers())+len(now.GetOwnerReferences()) > 0 || slices.Contains(f.Get(parent).GetFinalizers(), theirs) {
		t.Errorf("want the same Deployment, free of the former operator:\n%s\n%s", now, f.Get(parent))
	}

	f.host.WaitIdle()
	adopted := f.Get(web)
	f.contains(f.cli(0, "release", f.named("a"), "--dry-run"), "Deployment NS/web unmarked (dry run)", "Bundle NS/a released (dry run)")
	f.Unchanged(adopted)
	f.cli(0, "release", f.named("a"))
	f.host.WaitIdle()
	f.untraced(f.Cluster, parent)
	f.untraced(f.Cluster, web)

	adopt()
	f.host.Stop()
	f.contains(f.cli(0, "release", "--all"), "Bundle NS/a released", "Bundle NS/other released")
	f.contains(f.cli(0, "release", "--all"), "nothing to release", "looked for parents only on this cluster")
	for _, o := range []kube.Object{parent, other} {
		f.untraced(f.Cluster, o)
		f.Delete(o)
		f.WaitGone(o)
	}
	f.untraced(f.Cluster, web)
	f.untraced(remote, far)
}
