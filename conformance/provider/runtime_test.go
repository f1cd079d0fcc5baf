package provider_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
	"github.com/tenon/tenon/conformance/internal/standin"
)

const onRuntime = "runtimeKubeconfigSecretName: runtime, "

// runtime is a second cluster, which the Secret "runtime" in that namespace
// reaches through a proxy that the test can cut off.
func (w *world) runtime(namespace string) (*harness.Cluster, *local.Proxy) {
	w.t.Helper()
	cluster := harness.Named(w.t, "runtime")
	cluster.StandIn(standin.OCM())
	proxy := cluster.Proxy()
	w.ApplySecret(namespace, "runtime", "kubeconfig", string(proxy.Kubeconfig()))
	return cluster, proxy
}

func TestWithTheRuntimeDownNothingIsPruned(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	runtime, proxy := w.runtime(namespace)
	m := w.manage(namespace, "m", onRuntime+deployments(
		ociChart("app", "1.0.0"), `{ocm: {registry: ghcr.io/my-org, component: example.com/extra, version: 1.0.0}}`))
	w.waitReady(m)
	copied, extra, component := kubeconfigOf(m), kube.HelmRelease.Named(namespace, "extra"), kube.OCMComponent.Named(namespace, "extra")
	want(t, w.Get(extra), "spec.kubeConfig.secretRef.name", "runtime")
	untouched(t, runtime, copied, component)
	if w.Exists(copied) || w.Exists(component) {
		t.Error("the runtime's objects are on the hosting cluster too")
	}

	proxy.Refuse()
	w.WaitCondition(m, "Ready", "False", "Unreachable", "secret:"+namespace+"/runtime")
	w.Patch(m, "spec: {%s}", deployments(ociChart("app", "1.0.0")))
	w.kcp.In(plainPath).ApplySecret(namespace, copied.Name, "kubeconfig", "rotated")
	if down := w.WaitCondition(m, "Ready", "False", "Unreachable"); down.Text("status.phase") == "Ready" {
		t.Error("the phase is still Ready")
	}
	untouched(t, w.Cluster, extra, kube.OCIRepository.Named(namespace, "extra"))
	untouched(t, runtime, copied, component)

	harness.Check(t, proxy.Restore())
	w.waitReady(m)
	if got := runtime.Get(copied).SecretValue("kubeconfig"); got != "rotated" || w.Exists(extra) {
		t.Errorf("the work did not resume: the copy holds %q, and the removed release exists: %t", got, w.Exists(extra))
	}

	w.Delete(m)
	w.WaitGone(m)
	if got := deleted(proxy.Requests(), namespace); !slices.Equal(got, []string{"resources", "components", "repositories", "secrets"}) {
		t.Errorf("the deletes in the runtime cluster were of %v", got)
	}
	untouched(t, runtime, kube.Namespace.Named("", namespace))
}

func TestAbandonGivesUpOnALostRuntime(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	runtime, _ := w.runtime(namespace)
	m := w.manage(namespace, "m", onRuntime+deployments(ociChart("app", "1.0.0")))
	w.waitReady(m)
	release, target := kube.HelmRelease.Named(namespace, "app"), "secret:"+namespace+"/runtime"

	// Without this Secret, Flux would let the release go and uninstall nothing.
	w.Delete(kube.Secret.Named(namespace, "runtime"))
	w.WaitCondition(m, "Ready", "False", "Unreachable")
	w.Delete(m)
	w.WaitCondition(m, "Ready", "False", "tenon.dev/abandon: "+target)
	untouched(t, w.Cluster, release)

	w.Patch(m, `metadata: {annotations: {tenon.dev/abandon: %q}}`, target)
	w.WaitGone(m)
	w.WaitEvent(m, kubeconfigOf(m).String()+" on "+target)
	untouched(t, runtime, kubeconfigOf(m))
	if w.Exists(release) {
		t.Error("the release, which could be reached, was left behind")
	}
}

func TestATargetThatHangsDelaysOnlyItsParents(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	_, proxy := w.runtime(namespace)
	proxy.Hang()
	var stuck []kube.Object
	for i := range 2 * workers {
		name := fmt.Sprint("stuck", i)
		stuck = append(stuck, w.manage(namespace, name, onRuntime+deployments(ociChart(name, "1.0.0"))))
	}
	harness.Eventually(t, func() error {
		if len(proxy.Requests()) == 0 {
			return fmt.Errorf("nothing has asked %s yet", proxy.Config.Host)
		}
		return nil
	})

	w.waitReady(w.manage(namespace, "local", deployments(ociChart("app", "1.0.0"))))

	proxy.Resume()
	for _, m := range stuck {
		w.waitReady(m)
	}
}

func TestASettledManagedProviderCostsNoWrites(t *testing.T) {
	w := setUp(t)
	namespace := w.team()
	_, proxy := w.runtime(namespace)
	m := w.manage(namespace, "m", onRuntime+deployments(
		`{flux: {type: helm, registry: "https://charts.example.com", chart: app, version: 1.0.0, values: {unset: null, empty: {}}}}`,
		`{ocm: {registry: ghcr.io/my-org, component: example.com/extra, version: 1.0.0}}`))
	w.waitReady(m)
	w.host.NoWrites(w.host.Restart, proxy, w.kcp)
}
