// Package bootstrap_test takes empty clusters to a running platform.
package bootstrap_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/standin"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	namespace = "platform-mesh-system"
	system    = "root:platform-mesh-system"
)

var (
	meshKind     = kube.Kind{APIVersion: "core.platform-mesh.io/v1alpha1", Kind: "PlatformMesh"}
	providerKind = kube.Kind{APIVersion: "providers.platform-mesh.io/v1alpha1", Kind: "ManagedProvider"}
	mesh         = meshKind.Named(namespace, "platform-mesh")
	provider     = providerKind.Named(namespace, "my-service")
	coreExport   = kube.APIExport.Named("", "core.platform-mesh.io")
)

const managedProvider = `
apiVersion: providers.platform-mesh.io/v1alpha1
kind: ManagedProvider
metadata: {name: my-service, namespace: platform-mesh-system}
spec:
  platformMeshRef: {name: platform-mesh}
  runtimeDeployments: [{flux: {registry: registry.example.com/charts, chart: my-service, version: 1.0.0}}]
`

// platform is an empty cluster and an empty kcp, with the stand-ins and a host.
type platform struct {
	*harness.Cluster
	t        *testing.T
	kcp      *harness.KCP
	host     *harness.Host
	operator *standin.Running
}

// newPlatform installs others' CRDs for those kinds before the host can install its own.
func newPlatform(t *testing.T, installedFirst ...kube.Kind) platform {
	p := platform{Cluster: harness.Own(t), t: t, kcp: harness.OwnKCP(t)}
	p.InstallCRDs(installedFirst...)
	p.StandIn(standin.CertManager())
	p.StandIn(standin.EtcdDruid())
	p.StandIn(standin.Flux())
	p.operator = p.StandIn(p.kcp.Operator())
	p.host = p.StartHost(harness.HostOptions{
		Plugins: []string{"bootstrap", "managedprovider", "provider"},
		Config:  fmt.Sprintf("{bootstrap: {kcp: {server: %[1]q}}, managedprovider: {kcp: {server: %[1]q}}, provider: {kcp: {server: %[1]q}}}", p.kcp.URL),
	})
	p.Apply(kube.Namespace.Named("", namespace).New(nil).String())
	return p
}

// then runs a subtest. Each builds on those before it, so a failure ends the test.
func (p platform) then(name string, test func(platform)) {
	if !p.t.Run(name, func(t *testing.T) {
		sub := p
		sub.t, sub.Cluster = t, p.For(t)
		test(sub)
	}) {
		p.t.FailNow()
	}
}

func (p platform) in(path string) *harness.Cluster { return p.kcp.In(path).For(p.t) }

func (p platform) waitReady(r kube.Referent) kube.Object {
	p.t.Helper()
	return p.WaitCondition(r, "Ready", "True")
}

func (p platform) equal(what, got, want string) {
	p.t.Helper()
	if got != want {
		p.t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

func (p platform) setValues(kcp string) {
	p.t.Helper()
	p.Patch(mesh, `spec: {values: {services: {infra: {values: {kcp: %s}}}}}`, kcp)
}

func storeSchema(description string) string {
	return `
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata: {name: v1.stores.core.platform-mesh.io}
spec:
  group: core.platform-mesh.io
  scope: Cluster
  names: {kind: Store, listKind: StoreList, plural: stores, singular: store}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {type: object, description: ` + description + `}}]
`
}

// ownersSchemas are the files in TENON_UPSTREAM_SCHEMAS, or else one schema.
func ownersSchemas(t *testing.T) map[string]string {
	dir := os.Getenv("TENON_UPSTREAM_SCHEMAS")
	if dir == "" {
		return map[string]string{"stores.yaml": storeSchema("first")}
	}
	entries, err := os.ReadDir(dir)
	harness.Check(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		harness.Check(t, err)
		files[entry.Name()] = string(text)
	}
	return files
}

func (p platform) supply(schemas map[string]string) {
	p.t.Helper()
	p.Apply(kube.ConfigMap.Named(namespace, mesh.Name+"-schemas").New(map[string]any{"data": schemas}).String())
}
