// Package upgrade_test hands what a released host has stored to today's.
// "make test-upgrade" builds that release, and names its folder in TENON_TEST_RELEASE.
package upgrade_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	plugins       = []string{"scheduler", "deployable", "accessrequest", "controlplane"}
	requests      = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "ClusterRequest"}
	clusters      = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "Cluster"}
	controlPlanes = kube.Kind{APIVersion: "core.openmcp.cloud/v2alpha1", Kind: "ManagedControlPlane"}
)

func released(t *testing.T, elements ...string) string {
	root := os.Getenv("TENON_TEST_RELEASE")
	if root == "" {
		t.Skip(`needs a build of the release: run "make test-upgrade"`)
	}
	return filepath.Join(append([]string{root}, elements...)...)
}

// landscape has the released host and plugins make a control plane, a service provider and two tenants of one Cluster.
func landscape(t *testing.T) (c *harness.Cluster, host *harness.Host, parents []kube.Object) {
	t.Parallel()
	options := harness.HostOptions{Config: `scheduler: {purposeMappings: {
  mcp: {template: {metadata: {namespace: default}, spec: {profile: small, tenancy: Exclusive}}},
  shared: {tenancyCount: 3, template: {spec: {profile: small, tenancy: Shared}}}}}`}
	for _, name := range plugins {
		options.Plugins = append(options.Plugins, released(t, "bin", "plugins", name+".wasm"))
	}
	c = harness.Own(t)
	host = c.NewHost(options)
	host.Binary = released(t, "bin", "tenon")
	host.Start()

	c.Apply(`{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterProfile, metadata: {name: small},
  spec: {providerRef: {name: tenon}, providerConfigRef: {name: none}, supportedVersions: [{version: 1.37.0}]}}`)
	for _, name := range []string{"a", "b"} {
		request := c.Apply(`{apiVersion: %s, kind: ClusterRequest, metadata: {namespace: default, name: %s}, spec: {purpose: shared}}`, requests.APIVersion, name)
		parents = append(parents, c.WaitField(request, "status.phase", "Granted"))
	}
	provider := c.Apply(`{apiVersion: openmcp.cloud/v1alpha1, kind: ServiceProvider, metadata: {name: db}, spec: {image: db}}`)
	cp := c.Apply(`{apiVersion: %s, kind: ManagedControlPlane, metadata: {namespace: default, name: shop}, spec: {iam: {tokens: [{name: ci}]}}}`, controlPlanes.APIVersion)
	c.WaitCondition(cp, "ClusterRequestReady", "True")
	for _, cluster := range c.List(clusters, "") {
		c.ApplySecret("default", cluster.GetName()+"-kubeconfig", "value", c.Kubeconfig())
	}
	parents = append(parents, c.WaitField(provider, "status.observedGeneration", 1), c.WaitField(cp, "status.phase", "Ready"))
	host.WaitIdle()
	host.Binary = local.Bin("tenon")
	return c, host, parents
}

func TestUpgradeWritesNoObjectAndStillTearsDown(t *testing.T) {
	c, host, parents := landscape(t)
	var children []kube.Object
	for _, kind := range []kube.Kind{clusters, kube.Secret, kube.ServiceAccount, kube.Job} {
		children = append(children, slices.DeleteFunc(c.List(kind, ""), func(o kube.Object) bool { return o.GetAnnotations()["tenon.dev/owner"] == "" })...)
	}
	if len(children) < 6 {
		t.Fatalf("the release made only %v", children)
	}

	t.Log("today's host with the released plugins")
	host.NoWrites(host.Restart)

	t.Log("today's plugins")
	host.Stop()
	for _, name := range plugins {
		host.AddPlugin(name)
	}
	host.Start()
	host.WaitIdle()
	c.Unchanged(children...)

	for _, parent := range parents {
		c.Delete(parent)
	}
	for _, o := range slices.Concat(parents, children) {
		c.WaitGone(o)
	}
}

func TestBackupOfTheReleaseIsRestoredUnderTodaysHost(t *testing.T) {
	c, host, parents := landscape(t)
	host.Stop()
	tenants := parents[:2]
	cluster := c.Get(clusters.Named("default", tenants[0].Text("status.cluster.name")))
	c.Wipe(tenants[0], tenants[1], cluster)
	host.Start()

	c.Restore(false, tenants[1], tenants[0])
	for _, tenant := range tenants {
		c.WaitCondition(tenant, "Ready", "False", "Restoring")
	}
	c.Restore(false, cluster)
	for _, tenant := range tenants {
		c.WaitField(tenant, "status.cluster.name", cluster.GetName())
	}
}

// The released plugins' folders are built in today's module, with today's SDK and schemas.
func TestReleasedSourceStillBuilds(t *testing.T) {
	sources, module := released(t, "plugins"), t.TempDir()
	t.Parallel()
	harness.Check(t, os.CopyFS(filepath.Join(module, "plugins"), os.DirFS(sources)))
	harness.Check(t, os.CopyFS(filepath.Join(module, "sdk"), os.DirFS(filepath.Join(local.Root(), "sdk"))))
	for _, name := range []string{"go.mod", "go.sum"} {
		harness.Check(t, os.Symlink(filepath.Join(local.Root(), name), filepath.Join(module, name)))
	}
	manifests, err := filepath.Glob(filepath.Join(module, "plugins", "*", "plugin.cue"))
	if err != nil || len(manifests) == 0 {
		t.Fatalf("no plugins in %s: %v", sources, err)
	}
	for _, manifest := range manifests {
		build := exec.CommandContext(harness.Context(t), local.Bin("tenon"), "plugin", "build", filepath.Dir(manifest), "-o", filepath.Join(module, "plugin.wasm"))
		if out, err := build.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", manifest, err, out)
		}
	}
}
