package harness

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
	"github.com/tenon/tenon/conformance/internal/standin"
)

// Cluster is a cluster or workspace as one test sees it.
type Cluster struct {
	// Client returns errors, for calls that may fail and for use inside Eventually.
	Client *kube.Client

	t              testing.TB
	server         *local.Cluster // only if this test owns it
	external       bool           // someone else's: remove what the test creates
	fence          *local.Fence   // around an external cluster other than kcp
	serviceAccount bool
	workspace      bool // in kcp, where a 403 may only mean "not yet"
}

// ControlPlane is the package's etcd.
func ControlPlane(t testing.TB) *local.ControlPlane {
	t.Helper()
	return Once(t, "etcd", func(ctx context.Context) (*local.ControlPlane, error) {
		plane, err := local.StartControlPlane(ctx)
		if err == nil {
			AtExit(plane.Stop)
		}
		return plane, err
	})
}

// Shared is the package's main cluster, started on first use, or the one that
// TENON_TEST_KUBECONFIG names.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	file := os.Getenv("TENON_TEST_KUBECONFIG")
	if file == "" {
		return Named(t, "main")
	}
	return external(t, file)
}

// Named is a further cluster that the package's tests share, started on first use.
func Named(t testing.TB, name string) *Cluster {
	t.Helper()
	plane := localOnly(t)
	server := Once(t, "cluster "+name, func(ctx context.Context) (*local.Cluster, error) {
		return plane.StartCluster(ctx, local.ClusterOptions{Controllers: true})
	})
	return &Cluster{Client: server.Client, t: t}
}

// Own starts an empty cluster for this test alone, which it may stop and start.
func Own(t testing.TB) *Cluster {
	t.Helper()
	server, err := localOnly(t).StartCluster(Context(t), local.ClusterOptions{Controllers: true})
	Check(t, err)
	t.Cleanup(server.Stop)
	return &Cluster{Client: server.Client, t: t, server: server}
}

// Alone starts an empty cluster, with no controllers, on an etcd of its own.
func Alone(t testing.TB) (*Cluster, *local.ControlPlane) {
	t.Helper()
	skipIfExternal(t)
	plane, err := local.StartControlPlane(Context(t))
	Check(t, err)
	t.Cleanup(plane.Stop)
	server, err := plane.StartCluster(Context(t), local.ClusterOptions{})
	Check(t, err)
	return &Cluster{Client: server.Client, t: t, server: server}, plane
}

func localOnly(t testing.TB) *local.ControlPlane {
	t.Helper()
	skipIfExternal(t)
	return ControlPlane(t)
}

func skipIfExternal(t testing.TB) {
	t.Helper()
	if os.Getenv("TENON_TEST_KUBECONFIG") != "" {
		t.Skip("needs a local API server, and TENON_TEST_KUBECONFIG is set")
	}
}

// Connect acts through a kubeconfig, such as one that the host wrote.
func Connect(t testing.TB, kubeconfig string) *Cluster {
	t.Helper()
	client, err := kube.FromKubeconfig([]byte(kubeconfig))
	Check(t, err)
	return &Cluster{Client: client, t: t}
}

// For is the same cluster for a subtest.
func (c *Cluster) For(t testing.TB) *Cluster {
	other := *c
	other.t = t
	return &other
}

// AsServiceAccount acts as an existing ServiceAccount.
func (c *Cluster) AsServiceAccount(namespace, name string) *Cluster {
	c.t.Helper()
	client, err := c.Client.AsServiceAccount(Context(c.t), namespace, name)
	Check(c.t, err)
	return &Cluster{Client: client, t: c.t, external: c.external, fence: c.fence, serviceAccount: true}
}

// Kubeconfig is the text of a kubeconfig for this cluster and user.
func (c *Cluster) Kubeconfig() string { return string(c.Client.Kubeconfig()) }

// KubeconfigFile is Kubeconfig in a file.
func (c *Cluster) KubeconfigFile() string {
	c.t.Helper()
	file := filepath.Join(c.t.TempDir(), "kubeconfig")
	Check(c.t, c.Client.WriteKubeconfig(file))
	return file
}

// Stop kills the API server of a cluster from Own.
func (c *Cluster) Stop() {
	c.t.Helper()
	c.owned().Stop()
}

// Start brings the API server back on the same port.
func (c *Cluster) Start() {
	c.t.Helper()
	Check(c.t, c.owned().Start(Context(c.t)))
}

func (c *Cluster) owned() *local.Cluster {
	c.t.Helper()
	if c.server == nil {
		c.t.Fatal("only a cluster from harness.Own can be stopped and started")
	}
	return c.server
}

// Proxy starts a recording proxy in front of the cluster. Put its Kubeconfig in
// a Secret to get a target that the test can watch and cut off.
func (c *Cluster) Proxy() *local.Proxy {
	c.t.Helper()
	proxy, err := startProxy(c.Client)
	Check(c.t, err)
	c.t.Cleanup(proxy.Refuse)
	return proxy
}

func startProxy(client *kube.Client) (*local.Proxy, error) {
	proxy, err := local.StartProxy(client)
	if err == nil {
		proxy.Strict(local.UpstreamCRDs() != "")
	}
	return proxy, err
}

// InstallCRDs installs other projects' kinds; see local.CRD.
func (c *Cluster) InstallCRDs(kinds ...kube.Kind) {
	c.t.Helper()
	for _, kind := range kinds {
		if crd, err := local.CRD(kind); c.external && c.fence == nil && err == nil && !c.Exists(crd) {
			AtExit(func() { _ = c.Client.Delete(context.Background(), crd) })
		}
	}
	Check(c.t, local.InstallCRDs(Context(c.t), c.Client, kinds...))
}

// StandIn installs a stand-in controller's CRDs and runs it for as long as the
// cluster lasts; a second call returns the same one. On someone else's cluster
// it acts only in namespaces that Namespace made.
func (c *Cluster) StandIn(controller standin.Controller) *standin.Running {
	c.t.Helper()
	c.InstallCRDs(controller.CRDs...)
	if c.external {
		controller.Only = func(namespace string) bool {
			_, ours := namespaces.Load(namespace)
			return ours
		}
	}
	return Once(c.t, controller.Name+" "+c.Client.Config.Host, func(ctx context.Context) (*standin.Running, error) {
		running, err := controller.Start(ctx, c.Client)
		if err == nil && c.server != nil {
			c.t.Cleanup(running.Stop)
		} else if err == nil {
			AtExit(running.Stop)
		}
		return running, err
	})
}
