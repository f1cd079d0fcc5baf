package provider_test

import (
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/standin"
)

func TestAVersionBumpIsReadyOnlyWithItsRelease(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	m := w.manage(namespace, "m", deployments(ociChart("app", "1.0.0")))
	w.waitReady(m)
	release := kube.HelmRelease.Named(namespace, "app")
	bump := func(version string) { w.Patch(m, "spec: {%s}", deployments(ociChart("app", version))) }

	upgrade := w.flux.Hold(release)
	bump("2.0.0")
	want(t, w.WaitCondition(m, "Ready", "False", "has not taken up"), "status.phase", "Deploying")
	w.WaitCondition(release, "Ready", "True", "1.0.0")
	upgrade()
	w.waitReady(m)
	if message := w.Get(release).Condition("Ready").Message; !strings.Contains(message, "succeeded for chart version 2.0.0") {
		t.Errorf("the ManagedProvider is Ready, and its release says %q", message)
	}

	bump("3.0.0-missing")
	w.WaitCondition(m, "Ready", "False", "the registry has no tag 3.0.0-missing")

	bump("3.0.0-fail")
	w.WaitCondition(m, "Ready", "False", "Helm upgrade failed for chart version 3.0.0-fail")
	w.WaitCondition(m, "DeploySubroutine", "False", "Helm upgrade failed")
}

func TestWhatIsRemovedIsPruned(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	m := w.manage(namespace, "m", deployments(
		`{flux: {registry: ghcr.io/my-org/charts, chart: app, version: 1.0.0, values: {id: 9007199254740993}}}`, ociChart("extra", "1.0.0")))
	w.waitReady(m)
	release := w.Get(kube.HelmRelease.Named(namespace, "app"))
	want(t, release, "spec.values.id", "9007199254740993")
	untouched(t, w.Cluster, kube.HelmRelease.Named(namespace, "extra"))

	w.waitReady(w.Patch(m, "spec: {%s}", deployments(`{flux: {type: helm, registry: "https://charts.example.com", chart: app, version: 1.0.0}}`)))
	for _, pruned := range []kube.Ref{
		kube.HelmRelease.Named(namespace, "extra"), kube.OCIRepository.Named(namespace, "extra"), kube.OCIRepository.Named(namespace, "app"),
	} {
		if w.Exists(pruned) {
			t.Errorf("%s was not pruned", pruned)
		}
	}
	switched := w.Get(release)
	want(t, switched, "metadata.uid", string(release.GetUID()))
	want(t, switched, "spec.chart.spec.sourceRef.kind", "HelmRepository")
	want(t, switched, "spec.chartRef", "")
	want(t, switched, "spec.values", "")
}

func TestTwoThatWantOneNameGetAConflict(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	first := w.manage(namespace, "first", deployments(ociChart("app", "1.0.0")))
	w.waitReady(first)
	source := kube.OCIRepository.Named(namespace, "app")

	second := w.manage(namespace, "second", deployments(ociChart("app", "2.0.0")))
	w.WaitCondition(second, "Ready", "False", "Conflict", namespace+"/first")
	want(t, w.Get(source), "spec.ref.tag", "1.0.0")

	t.Log("so do two that want one Provider, and deleting the loser takes nothing with it")
	third := w.Apply(`
apiVersion: providers.platform-mesh.io/v1alpha1
kind: ManagedProvider
metadata: {namespace: %s, name: third}
spec: {platformMeshRef: {name: platform-mesh}, provider: %s, cleanupOnDelete: true, %s}`,
		w.team(), first.Text("spec.provider"), deployments(ociChart("app", "1.0.0")))
	w.WaitCondition(third, "Stalled", "True", "Conflict", namespace+"/first")
	w.Delete(third)
	w.WaitGone(third)
	want(t, w.kcp.In(plainPath).Get(providers.Named("", first.Text("spec.provider.name"))), "spec.providerKubeconfigSecret.namespace", namespace)

	t.Log("the name goes to the one that waits when its owner is deleted")
	w.Delete(first)
	w.waitReady(second)
	want(t, w.Get(source), "spec.ref.tag", "2.0.0")
}

func TestOCMResolvesThroughAReferencePath(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	w.StandIn(standin.OCM())
	namespace := w.team()
	suite := func(version string) string {
		return deployments(`{ocm: {registry: ghcr.io/my-org, component: example.com/suite, version: ` + version + `, referencePath: [{name: backend}, {name: api}]}}`)
	}
	m := w.manage(namespace, "m", suite("2.0.0"))
	w.waitReady(m)
	resource := w.Get(kube.OCMResource.Named(namespace, "api"))
	want(t, resource, "spec.resource.byReference.referencePath.#.name", `["backend","api"]`)
	source := w.Get(kube.OCIRepository.Named(namespace, "api"))
	want(t, source, "spec.url", "oci://ghcr.io/my-org/api")
	want(t, resource, "status.resource.access.imageReference", "ghcr.io/my-org/api:2.0.0@"+source.Text("spec.ref.digest"))

	w.Patch(m, "spec: {%s}", suite("3.0.0-fail"))
	w.WaitCondition(m, "Ready", "False", "the component has no version 3.0.0-fail")

	t.Log("an exact version may go back")
	w.Patch(m, "spec: {%s}", suite("1.0.0"))
	w.WaitField(source, "spec.ref.tag", "1.0.0")
	w.waitReady(m)
}
