package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// HostOptions say what a host starts with.
type HostOptions = local.HostOptions

// Host is `tenon run` as one test sees it. Stop, Kill, Logs and the paths of
// its folders come from local.Host.
type Host struct {
	*local.Host
	// Proxy carries the host's requests to its own cluster.
	Proxy *local.Proxy

	t testing.TB
}

// StartHost runs a host until the test ends, and waits for it to be ready. It
// acts as c's user, unless TENON_TEST_HOST_MANIFEST names a YAML file: then that
// is applied, and the host acts as the first ServiceAccount in it.
func (c *Cluster) StartHost(options HostOptions) *Host {
	c.t.Helper()
	h := c.NewHost(options)
	h.Start()
	return h
}

// NewHost is StartHost without the start.
func (c *Cluster) NewHost(options HostOptions) *Host {
	c.t.Helper()
	c.skipIfOccupied(options.Plugins)
	h, err := c.newHost(Context(c.t), options)
	Check(c.t, err)
	c.t.Cleanup(h.close)
	return h.forTest(c.t)
}

// SharedHost is StartHost for one host that all tests on this cluster share.
// The first call's options count.
func (c *Cluster) SharedHost(options HostOptions) *Host {
	c.t.Helper()
	c.skipIfOccupied(options.Plugins)
	return Once(c.t, "host "+c.Client.Config.Host, func(ctx context.Context) (*Host, error) {
		h, err := c.newHost(ctx, options)
		if err != nil {
			return nil, err
		}
		AtExit(h.close)
		if err := h.Host.Start(); err != nil {
			return nil, err
		}
		return h, h.Host.WaitReady(ctx)
	}).forTest(c.t)
}

// externalNamespace keeps hosts away from a Tenon that is installed on someone else's cluster.
var externalNamespace = Unique("tenon-test")

func (c *Cluster) newHost(ctx context.Context, options HostOptions) (*Host, error) {
	client, namespace := c.Client, "tenon-system"
	if c.external {
		namespace = externalNamespace
		// The cluster's Plugin and Policy objects are not the tests'.
		options.Args = append(slices.Clone(options.Args), "--plugin-objects=false")
	}
	var manifest []kube.Object
	var account kube.Ref
	if file := os.Getenv("TENON_TEST_HOST_MANIFEST"); file != "" && !c.serviceAccount {
		text, err := os.ReadFile(file)
		if err == nil {
			manifest, err = kube.Parse(string(text))
		}
		if err != nil {
			return nil, fmt.Errorf("TENON_TEST_HOST_MANIFEST: %w", err)
		}
		i := slices.IndexFunc(manifest, func(o kube.Object) bool { return o.GetKind() == "ServiceAccount" })
		if i < 0 {
			return nil, fmt.Errorf("%s has no ServiceAccount", file)
		}
		namespace = cmp.Or(manifest[i].GetNamespace(), "default")
		account = kube.ServiceAccount.Named(namespace, manifest[i].GetName())
	}
	options.Namespace = cmp.Or(options.Namespace, namespace)
	for _, name := range []string{options.Namespace, cmp.Or(account.Namespace, options.Namespace)} {
		manifest = slices.Insert(manifest, 0, kube.Namespace.Named("", name).New(nil))
	}
	for _, o := range manifest {
		err := client.Raw.Create(ctx, o.Unstructured)
		if err == nil && c.external && c.fence == nil {
			AtExit(func() { _ = c.Client.Delete(context.Background(), o) })
		}
		// A ServiceAccount may run a host without the right to make its namespace.
		if err != nil && !apierrors.IsAlreadyExists(err) && (!c.serviceAccount || !apierrors.IsForbidden(err)) {
			return nil, fmt.Errorf("create %s: %w", o.Ref(), err)
		}
	}
	dir, err := os.MkdirTemp(scratch, "host-")
	if err == nil && account.Name != "" {
		client, err = client.AsServiceAccount(ctx, account.Namespace, account.Name)
	}
	if err != nil {
		return nil, err
	}
	h := &Host{}
	if h.Proxy, err = startProxy(client); err != nil {
		return nil, err
	}
	if h.Host, err = local.NewHost(dir, h.Proxy.Client, options); err != nil {
		h.Proxy.Refuse()
		return nil, err
	}
	return h, nil
}

func (h *Host) close() {
	if h.Process != nil {
		h.Kill()
	}
	h.Proxy.Refuse()
}

// forTest binds the host to t, and prints the end of its log if t fails.
func (h *Host) forTest(t testing.TB) *Host {
	t.Cleanup(func() {
		if t.Failed() && h.Process != nil {
			t.Logf("the host's log ends:\n%s", local.Tail(h.Logs(), 60))
		}
	})
	return &Host{Host: h.Host, Proxy: h.Proxy, t: t}
}

// Launch starts the host and does not wait for it to be ready.
func (h *Host) Launch() {
	h.t.Helper()
	Check(h.t, h.Host.Start())
}

// Start starts a host that is not running, and waits for it to be ready.
func (h *Host) Start() {
	h.t.Helper()
	h.Launch()
	h.WaitReady()
}

// Restart stops the host, if it is running, and starts it.
func (h *Host) Restart() {
	h.t.Helper()
	h.Stop()
	h.Start()
}

// WaitReady waits for /readyz.
func (h *Host) WaitReady() {
	h.t.Helper()
	Check(h.t, h.Host.WaitReady(Context(h.t)))
}

// WaitIdle waits until the host has nothing left to do.
func (h *Host) WaitIdle() {
	h.t.Helper()
	Check(h.t, h.Host.WaitIdle(Context(h.t)))
}

// WaitLog waits until the host has logged text.
func (h *Host) WaitLog(text string) {
	h.t.Helper()
	Eventually(h.t, func() error {
		if !strings.Contains(h.Logs(), text) {
			return fmt.Errorf("the host has not logged %q", text)
		}
		return nil
	})
}

// Recorder is a proxy or a KCP.
type Recorder interface {
	Reset()
	Writes() []kube.Request
}

// NoWrites lets the host settle, runs action, and fails the test if the host
// then writes anything to its own cluster or to the others given.
func (h *Host) NoWrites(action func(), others ...Recorder) {
	h.t.Helper()
	proxies := append([]Recorder{h.Proxy}, others...)
	h.WaitIdle()
	for _, proxy := range proxies {
		proxy.Reset()
	}
	action()
	h.WaitIdle()
	for _, proxy := range proxies {
		if writes := proxy.Writes(); len(writes) > 0 {
			h.t.Errorf("want no writes, got %d, first %v", len(writes), writes[:min(len(writes), 20)])
		}
	}
}

// Metric adds up a metric's series that have all the labels, each written as `plugin="scheduler"`.
func (h *Host) Metric(name string, labels ...string) float64 {
	h.t.Helper()
	metrics, err := h.Metrics(Context(h.t))
	Check(h.t, err)
	return metrics.Sum(name, labels...)
}

// AddPlugin copies a shipped plugin, or a .wasm file, into the host's folder.
func (h *Host) AddPlugin(plugin string) {
	h.t.Helper()
	Check(h.t, h.Host.AddPlugin(plugin))
}

// RemovePlugin deletes NAME.wasm from the host's folder.
func (h *Host) RemovePlugin(name string) {
	h.t.Helper()
	Check(h.t, os.Remove(filepath.Join(h.PluginDir, name+".wasm")))
}

// SetPolicy adds or replaces a file, such as "region.rego", in the host's policy folder.
func (h *Host) SetPolicy(name, text string) {
	h.t.Helper()
	Check(h.t, h.Host.SetPolicy(name, text))
}

// RemovePolicy deletes a file from the host's policy folder.
func (h *Host) RemovePolicy(name string) {
	h.t.Helper()
	Check(h.t, os.Remove(filepath.Join(h.PolicyDir, name)))
}

// SetConfig replaces the host's configuration file.
func (h *Host) SetConfig(text string) {
	h.t.Helper()
	Check(h.t, h.Host.SetConfig(text))
}
