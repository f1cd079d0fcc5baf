// Package provider_test runs the managedprovider and provider plugins against
// real API servers, the kcp stand-in, and stand-ins for Flux and OCM.
package provider_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
	"github.com/tenon/tenon/conformance/internal/standin"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	managedProviders = kube.Kind{APIVersion: "providers.platform-mesh.io/v1alpha1", Kind: "ManagedProvider"}
	providers        = kube.Kind{APIVersion: "providers.platform-mesh.io/v1alpha1", Kind: "Provider", ClusterScoped: true}
	platformMeshes   = kube.Kind{APIVersion: "core.platform-mesh.io/v1alpha1", Kind: "PlatformMesh"}
)

const (
	platformNamespace = "platform-mesh-system"
	adminSecret       = "kubeconfig-kcp-admin"
	systemPath        = "root:providers:system"
	// plainPath has Providers from a CRD, out of the provider plugin's sight. A
	// workspace costs an API server, so tests that need none answer for it there.
	plainPath = "root:platform-mesh-system"
	workers   = 2
)

// world is the cluster, kcp and host that the tests share, as one test sees them.
// A test that needs the host to itself does not call t.Parallel.
type world struct {
	*harness.Cluster
	t    *testing.T
	kcp  *harness.KCP
	host *harness.Host
	flux *standin.Running
}

func setUp(t *testing.T) *world {
	t.Helper()
	w := &world{Cluster: harness.Shared(t), t: t, kcp: harness.SharedKCP(t)}
	w.flux = w.StandIn(standin.Flux())
	w.InstallCRDs(platformMeshes)
	if local.UpstreamCRDs() != "" {
		w.InstallCRDs(managedProviders)
	}
	// The host has to become ready with no Secret for kcp, and perhaps no tree in it.
	w.host = w.SharedHost(harness.HostOptions{
		Plugins: []string{"managedprovider", "provider", harness.BuildPlugin(t, "testdata/spy")},
		Config:  fmt.Sprintf("managedprovider: {kcp: {server: %[1]q}}\nprovider: {kcp: {server: %[1]q}}", w.kcp.URL),
		Args:    []string{"--workers", fmt.Sprint(workers)},
		Policies: map[string]string{
			"chart_registries.rego":   read(t, "../../policies/examples/chart_registries.rego"),
			"workspace_approval.rego": read(t, "../../policies/examples/workspace_approval.rego"),
			"workspace_paths.rego":    strings.ReplaceAll(read(t, "../../policies/examples/workspace_paths.rego"), "root:orgs:partners", plainPath),
			"canary_access.rego":      canaryPolicy("access", "deny"),
			"canary_apply.rego":       canaryPolicy("apply", "deny"),
			"canary_cleanup.rego":     canaryPolicy("cleanup", "hold"),
		},
	})
	var schema string
	if dir := os.Getenv("TENON_UPSTREAM_SCHEMAS"); dir != "" {
		schema = read(t, filepath.Join(dir, "apiresourceschema-providers.providers.platform-mesh.io.yaml"))
	}
	w.kcp.SeedProviders(schema)
	w.kcp.In(plainPath).InstallCRDs(providers)
	kubeconfig := w.kcp.Kubeconfig()
	harness.Once(t, "admin Secret", func(ctx context.Context) ([]kube.Object, error) {
		secret := kube.Secret.Named(platformNamespace, adminSecret).New(map[string]any{"stringData": map[string]any{"kubeconfig": kubeconfig}})
		return w.Client.Apply(ctx, kube.Namespace.Named("", platformNamespace).New(nil).String()+"\n---\n"+secret.String())
	})
	return w
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	harness.Check(t, err)
	return string(text)
}

// readyMesh makes the PlatformMesh that ManagedProviders in that namespace refer to.
func (w *world) readyMesh(namespace string) {
	w.t.Helper()
	mesh := w.Apply(platformMeshes.Named(namespace, "platform-mesh").New(map[string]any{"spec": map[string]any{}}).String())
	w.markReady(w.Cluster, mesh, "")
}

func (w *world) markReady(on *harness.Cluster, o kube.Object, fields string) {
	w.t.Helper()
	on.PatchStatus(o, `status: {conditions: [{type: Ready, status: "True", reason: Complete, message: "", observedGeneration: %d,
  lastTransitionTime: "2026-01-01T00:00:00Z"}], %s}`, o.GetGeneration(), fields)
}

// team is a new namespace with a ready PlatformMesh.
func (w *world) team() string {
	w.t.Helper()
	namespace := w.Namespace()
	w.readyMesh(namespace)
	return namespace
}

// manage applies a ManagedProvider with more of its spec, as the inside of a
// YAML flow mapping, and answers its Provider in the provider plugin's place.
func (w *world) manage(namespace, name, spec string) kube.Object {
	w.t.Helper()
	m := w.request(namespace, name, plainPath, spec)
	plain := w.kcp.In(plainPath)
	plain.Apply(kube.Namespace.Named("", namespace).New(nil).String())
	if source := kubeconfigOf(m); !plain.Exists(source) {
		plain.ApplySecret(namespace, source.Name, "kubeconfig", "the kubeconfig of "+name)
	}
	w.markReady(plain, plain.WaitExists(providers.Named("", m.Text("spec.provider.name"))), "phase: Ready")
	return m
}

func (w *world) request(namespace, name, path, spec string) kube.Object {
	w.t.Helper()
	return w.Apply(`
apiVersion: providers.platform-mesh.io/v1alpha1
kind: ManagedProvider
metadata: {namespace: %[1]s, name: %[2]s}
spec: {platformMeshRef: {name: platform-mesh}, provider: {path: %[3]q, name: %[1]s-%[2]s}, %[4]s}`, namespace, name, path, spec)
}

// kubeconfigOf is the Secret's default name, in kcp and in the runtime cluster.
func kubeconfigOf(m kube.Object) kube.Ref {
	return kube.Secret.Named(m.GetNamespace(), m.GetName()+"-provider-kubeconfig")
}

func deployments(entries ...string) string {
	return "runtimeDeployments: [" + strings.Join(entries, ", ") + "]"
}

func ociChart(name, version string) string {
	return fmt.Sprintf("{flux: {registry: ghcr.io/my-org/charts, chart: %s, version: %q}}", name, version)
}

func (w *world) waitReady(m kube.Referent) kube.Object {
	w.t.Helper()
	return w.WaitCondition(m, "Ready", "True")
}

func want(t *testing.T, o kube.Object, path, value string) {
	t.Helper()
	if got := o.Text(path); got != value {
		t.Errorf("%s: %s is %q, want %q", o.Ref(), path, got, value)
	}
}

// untouched fails the test unless each object exists and is not being deleted.
func untouched(t *testing.T, on *harness.Cluster, objects ...kube.Referent) {
	t.Helper()
	for _, o := range objects {
		if !on.Exists(o) || on.Get(o).Deleting() {
			t.Errorf("%s was deleted", o.Ref())
		}
	}
}

// deleted lists the resources of a namespace in the order of their deletes.
func deleted(requests []kube.Request, namespace string) (resources []string) {
	for _, r := range requests {
		if r.Method == "DELETE" && r.Namespace == namespace {
			resources = append(resources, r.Resource)
		}
	}
	return slices.Compact(resources)
}
