package provider_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// One ManagedProvider goes through all of its life, since its workspace is slow to make.
func TestTheExampleFromOnboardingToCleanup(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	example := read(t, "../../deploy/examples/managedprovider/managedprovider.yaml")
	m := w.Apply(example)
	var (
		system, all = w.kcp.In(systemPath), w.kcp.In("root:providers")
		provider    = providers.Named("", "my-service")
		copied      = kubeconfigOf(m)
		source      = kube.OCIRepository.Named(platformNamespace, "my-service-operator")
		release     = kube.HelmRelease.Named(platformNamespace, "my-service-operator")
	)

	t.Log("it waits for its PlatformMesh, then becomes Ready")
	w.WaitField(m, "status.phase", "WaitingForPlatformMesh")
	if system.Exists(provider) {
		t.Error("the Provider was made before the PlatformMesh was ready")
	}
	w.readyMesh(platformNamespace)
	ready := w.waitReady(m)
	want(t, ready, "status.phase", "Ready")
	want(t, ready, "status.providerKubeconfigSecretRef.name", copied.Name)
	want(t, w.Get(source), "spec.url", "oci://ghcr.io/my-org/charts/my-service-operator")
	workspace := all.Get(workspaceOf(system.Get(provider)))
	inside := w.kcp.In("root:providers:" + workspace.GetName())

	t.Log("the copy works in the provider's workspace, and is refused in another")
	first := w.Get(copied).SecretValue("kubeconfig")
	client := administers(t, first, inside)
	if got, wanted := client.Config.Host, w.kcp.URL+"/clusters/"+workspace.Text("spec.cluster"); got != wanted {
		t.Errorf("the server is %s, want %s", got, wanted)
	}
	elsewhere, err := kcp.In(client, systemPath)
	harness.Check(t, err)
	if _, err := elsewhere.Get(harness.Context(t), copied); !refused(err) {
		t.Errorf("reading a Secret of %s with the copy gives %v, want a refusal", systemPath, err)
	}

	t.Log("a new token reaches the copy")
	inside.Delete(kube.ServiceAccount.Named("default", "my-service-provider"))
	rotated := w.changed(copied, first)
	administers(t, rotated, inside)

	t.Log("providerHostOverride replaces the host")
	w.Patch(m, `spec: {providerHostOverride: "https://kcp.example.com:8443/"}`)
	server := "server: https://kcp.example.com:8443/clusters/" + workspace.Text("spec.cluster") + "\n"
	overridden := w.changed(copied, rotated)
	if !strings.Contains(overridden, server) {
		t.Errorf("the copy lacks %q", server)
	}
	w.waitReady(m)

	t.Log("deletion goes in order, and keeps the Provider")
	uninstall := w.flux.Hold(release)
	w.Delete(m)
	want(t, w.WaitCondition(m, "Ready", "False", "HelmRelease", "being deleted"), "status.phase", "Deleting")
	untouched(t, w.Cluster, source, copied)
	uninstall()
	w.WaitGone(m)
	if got := deleted(w.host.Proxy.Requests(), platformNamespace); !slices.Equal(got, []string{"helmreleases", "ocirepositories", "secrets"}) {
		t.Errorf("the deletes were of %v", got)
	}
	untouched(t, system, provider)

	t.Log("made again, it gets the same workspace")
	w.waitReady(w.Apply(example))
	want(t, all.Get(workspace), "metadata.uid", string(workspace.GetUID()))
	reused := w.Get(copied).SecretValue("kubeconfig")
	administers(t, reused, inside)

	t.Log("a deleted workspace is made again, and the copy leads to the new one")
	all.Delete(workspace)
	successor := all.Wait(workspace, func(o kube.Object) error {
		if o.GetUID() == workspace.GetUID() || o.Text("status.phase") != "Ready" {
			return errors.New("there is no new workspace yet")
		}
		return nil
	})
	renewed := w.changed(copied, reused)
	if host := administers(t, renewed, inside).Config.Host; !strings.HasSuffix(host, "/"+successor.Text("spec.cluster")) {
		t.Errorf("the server is %s, want the cluster %s", host, successor.Text("spec.cluster"))
	}

	t.Log("with cleanupOnDelete, a hold stops the deletion before anything is touched")
	w.waitReady(w.Patch(m, `spec: {cleanupOnDelete: true}`))
	w.Delete(m)
	w.WaitCondition(m, "Ready", "False", "Held", "needs an approval")
	untouched(t, w.Cluster, release, source, copied)
	untouched(t, system, provider)
	untouched(t, all, workspace)

	t.Log("once approved, the workspace goes before the ManagedProvider")
	system.Patch(provider, `metadata: {annotations: {example.com/deletion-approved-by: sam}}`)
	w.WaitGone(m)
	if all.Exists(workspace) || system.Exists(provider) || system.Exists(copied) || w.Exists(copied) || w.Exists(release) {
		t.Error("something outlasted the ManagedProvider")
	}
}

func TestProvidersOfOneNameAndAdoption(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()
	system, provider := w.kcp.In(systemPath), providers.Named("", namespace+"-adopter")
	outer := system.Apply(provider.New(map[string]any{"spec": map[string]any{
		"providerKubeconfigSecret": map[string]any{"namespace": namespace, "name": "chosen", "key": "config"},
	}}).String())
	system.WaitCondition(outer, "Ready", "True")

	t.Log("a Provider of the same name, in the first one's workspace, gets its own")
	first := w.kcp.In("root:providers:" + workspaceOf(outer).Name)
	inner := first.Apply(provider.New(map[string]any{"spec": map[string]any{}}).String())
	want(t, first.WaitCondition(inner, "Ready", "True"), "status.phase", "Ready")
	want(t, system.Get(outer), "status.phase", "Ready")
	second := w.kcp.In("root:providers:" + workspaceOf(inner).Name)
	issued := system.Get(kube.Secret.Named(namespace, "chosen")).SecretValue("config")
	one := administers(t, issued, first)
	other := administers(t, first.Get(kube.Secret.Named("default", provider.Name+"-provider-kubeconfig")).SecretValue("kubeconfig"), second)
	if one.Config.Host == other.Config.Host {
		t.Errorf("both kubeconfigs lead to %s", one.Config.Host)
	}

	t.Log("a ManagedProvider reports a Provider that differs, and adopts one that agrees")
	m := w.request(namespace, "adopter", systemPath, deployments(ociChart("app", "1.0.0")))
	w.WaitField(m, "status.phase", "CopyingKubeconfigFailed")
	w.WaitCondition(m, "KubeconfigCopySubroutine", "False", namespace+"/chosen")
	w.waitReady(w.Patch(m, `spec: {providerKubeconfigSecret: {name: chosen, key: config}}`))
	if w.Get(kube.Secret.Named(namespace, "chosen")).SecretValue("config") != issued {
		t.Error("the copy is not the adopted Provider's kubeconfig")
	}
	adopted := system.Get(provider)
	want(t, adopted, "metadata.uid", string(outer.GetUID()))
	want(t, adopted, "metadata.generation", "1")

	t.Log("a Provider that is deleted by itself needs an approval too")
	first.Delete(inner)
	first.WaitCondition(inner, "Ready", "False", "needs an approval")
	untouched(t, second, kube.ClusterRoleBinding.Named("", provider.Name+"-provider"))
	first.Patch(inner, `metadata: {annotations: {example.com/deletion-approved-by: sam}}`)
	first.WaitGone(inner)
	if w.kcp.In("root:providers").Exists(workspaceOf(inner)) {
		t.Error("the workspace outlasted its Provider")
	}
}

func TestWithoutTheAdminSecretNothingIsLost(t *testing.T) {
	w := setUp(t)
	namespace := w.team()
	m := w.manage(namespace, "m", deployments(ociChart("app", "1.0.0")))
	w.waitReady(m)

	w.Delete(kube.Secret.Named(platformNamespace, adminSecret))
	restore := func() { w.ApplySecret(platformNamespace, adminSecret, "kubeconfig", w.kcp.Kubeconfig()) }
	t.Cleanup(restore)
	w.WaitCondition(m, "Ready", "False", adminSecret)
	w.host.WaitReady()
	untouched(t, w.Cluster, kubeconfigOf(m), kube.HelmRelease.Named(namespace, "app"))

	restore()
	w.waitReady(m)
}

func TestExamplePoliciesLimitRegistriesAndWorkspaces(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace := w.team()

	m := w.request(namespace, "in-root", "root", deployments(ociChart("app", "1.0.0")))
	w.WaitCondition(m, "Ready", "False", "workspace root is not open to providers")

	m = w.manage(namespace, "elsewhere", deployments(`{flux: {registry: example.org/charts, chart: app, version: 1.0.0}}`))
	w.WaitCondition(m, "Ready", "False", "oci://example.org/charts/app is not in an allowed registry")
	if w.Exists(kube.OCIRepository.Named(namespace, "app")) || w.Exists(kube.HelmRelease.Named(namespace, "app")) {
		t.Error("the denied chart's objects were made")
	}
}

func workspaceOf(provider kube.Object) kube.Ref {
	return kube.Workspace.Named("", provider.GetName()+"-"+provider.GetAnnotations()["kcp.io/cluster"])
}

// administers checks that what is written with the kubeconfig arrives in that workspace.
func administers(t *testing.T, kubeconfig string, workspace *harness.Cluster) *kube.Client {
	t.Helper()
	client := harness.Connect(t, kubeconfig).Client
	role := kube.ClusterRole.Named("", harness.Unique("proof"))
	harness.Eventually(t, func() error { return client.ApplyObject(harness.Context(t), role.New(nil)) })
	workspace.Get(role)
	return client
}

func refused(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// changed waits for a Secret to hold another kubeconfig, and returns that.
func (w *world) changed(secret kube.Ref, from string) string {
	w.t.Helper()
	return w.Wait(secret, func(o kube.Object) error {
		if o.SecretValue("kubeconfig") == from {
			return errors.New("the kubeconfig has not changed")
		}
		return nil
	}).SecretValue("kubeconfig")
}
