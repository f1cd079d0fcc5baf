package harness

import (
	"context"
	"os"
	"testing"

	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/standin"
)

// KCP is the kcp stand-in, or a real kcp, as one test sees it.
type KCP struct {
	// URL is the front proxy's, without a path.
	URL string

	t       testing.TB
	admin   *kube.Client
	standIn *kcp.Server // nil for a real kcp
}

// SharedKCP is the package's kcp stand-in, started on first use, or the real kcp
// that TENON_TEST_KCP_KUBECONFIG names.
func SharedKCP(t testing.TB) *KCP {
	t.Helper()
	if file := os.Getenv("TENON_TEST_KCP_KUBECONFIG"); file != "" {
		admin, err := kube.FromKubeconfigFile(file)
		Check(t, err)
		return &KCP{URL: kcp.BaseURL(admin), t: t, admin: admin}
	}
	plane := ControlPlane(t)
	server := Once(t, "kcp", func(ctx context.Context) (*kcp.Server, error) {
		server, err := kcp.Start(ctx, plane)
		if err == nil {
			AtExit(server.Stop)
		}
		return server, err
	})
	return &KCP{URL: server.URL, t: t, admin: server.Client, standIn: server}
}

// OwnKCP starts an empty stand-in for this test alone. With a real kcp it skips the test.
func OwnKCP(t testing.TB) *KCP {
	t.Helper()
	if os.Getenv("TENON_TEST_KCP_KUBECONFIG") != "" {
		t.Skip("needs an empty kcp, and TENON_TEST_KCP_KUBECONFIG is set")
	}
	server, err := kcp.Start(Context(t), ControlPlane(t))
	Check(t, err)
	t.Cleanup(server.Stop)
	return &KCP{URL: server.URL, t: t, admin: server.Client, standIn: server}
}

// StandIn gives the stand-in's switches and its tap. With a real kcp it skips the test.
func (k *KCP) StandIn() *kcp.Server {
	k.t.Helper()
	if k.standIn == nil {
		k.t.Skip("needs the kcp stand-in, and TENON_TEST_KCP_KUBECONFIG is set")
	}
	return k.standIn
}

// Reset makes a KCP a Recorder.
func (k *KCP) Reset() { k.StandIn().Reset() }

// Writes lists the writes since Reset, other than the test's own.
func (k *KCP) Writes() []kube.Request { return k.StandIn().Writes() }

// Admin is the administrator in root whose kubeconfig the host should get.
func (k *KCP) Admin() *kube.Client {
	k.t.Helper()
	admin, err := kcp.In(k.admin, "root")
	if k.standIn != nil {
		admin, err = k.standIn.As("kcp-admin", kcp.AdminGroup)
	}
	Check(k.t, err)
	return admin
}

// Kubeconfig is Admin's. Its server ends in /clusters/root.
func (k *KCP) Kubeconfig() string { return string(k.Admin().Kubeconfig()) }

// In is the workspace with that path or name, which need not exist yet. Its
// Apply retries a 403, and its TryApply does not.
func (k *KCP) In(path string) *Cluster {
	k.t.Helper()
	client, err := kcp.In(k.admin, path)
	Check(k.t, err)
	return &Cluster{Client: client, t: k.t, workspace: true, external: k.standIn == nil}
}

// Workspace creates a workspace of one of root's types, and waits until it is Ready and answers.
func (k *KCP) Workspace(path, typeName string) *Cluster {
	k.t.Helper()
	_, err := kcp.CreateWorkspace(Context(k.t), k.admin, path, typeName)
	Check(k.t, err)
	return k.In(path)
}

// SeedProviders runs kcp.SeedProviders, once for each kcp.
func (k *KCP) SeedProviders(schema string) {
	k.t.Helper()
	Once(k.t, "providers "+k.URL, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, kcp.SeedProviders(ctx, k.admin, schema)
	})
}

// Operator is a stand-in for kcp-operator whose kubeconfigs lead here. For a real
// kcp, whose authority it lacks, they all hold the administrator's credentials.
func (k *KCP) Operator() standin.Controller {
	if k.standIn == nil {
		return standin.KCPOperator(func(string, ...string) (*kube.Client, error) { return k.admin, nil })
	}
	return standin.KCPOperator(k.standIn.As)
}
