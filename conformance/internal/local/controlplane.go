package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// ControlPlane is one etcd, which holds any number of clusters.
type ControlPlane struct {
	// Dir holds every file and log. Stop removes it.
	Dir        string
	etcd       *Process
	url, peers string

	mu       sync.Mutex
	clusters []*Cluster
}

// StartControlPlane starts etcd.
func StartControlPlane(ctx context.Context) (*ControlPlane, error) {
	clients, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	peers, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tenon-")
	if err != nil {
		return nil, err
	}
	p := &ControlPlane{Dir: dir, url: "http://" + clients, peers: "http://" + peers}
	if err := p.startEtcd(ctx); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (p *ControlPlane) startEtcd(ctx context.Context) (err error) {
	p.etcd, err = StartProcess(program("etcd",
		"--data-dir="+filepath.Join(p.Dir, "etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls="+p.url, "--advertise-client-urls="+p.url, "--listen-peer-urls="+p.peers,
	), filepath.Join(p.Dir, "etcd.log"))
	if err != nil {
		return err
	}
	return p.etcd.waitFor(ctx, func() error {
		_, err := fetch(ctx, http.DefaultClient, p.url+"/health")
		return err
	})
}

// Offline stops every cluster and etcd, hands etcd's data folder to do, and starts them again.
func (p *ControlPlane) Offline(ctx context.Context, do func(data string) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.clusters {
		c.Stop()
	}
	p.etcd.Stop()
	err := errors.Join(do(filepath.Join(p.Dir, "etcd")), p.startEtcd(ctx))
	for _, c := range p.clusters {
		err = errors.Join(err, c.Start(ctx))
	}
	return err
}

// Stop ends every cluster and etcd, and removes their files.
func (p *ControlPlane) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.clusters {
		c.Stop()
	}
	if p.etcd != nil {
		p.etcd.Kill()
	}
	_ = os.RemoveAll(p.Dir)
}

// program prefers the folder that setup-envtest fills to bin/controlplane.
func program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(Bin("controlplane"), append([]string{name}, args...)...)
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && name != "controllers" {
		cmd = exec.Command(filepath.Join(assets, name), args...)
	}
	// These servers are short-lived: spend memory to save processor time.
	cmd.Env = append([]string{"GOGC=300"}, os.Environ()...)
	return cmd
}

// ClusterOptions configure StartCluster.
type ClusterOptions struct {
	// Controllers runs Kubernetes' garbage collector and its namespace,
	// ServiceAccount, token and role aggregation controllers.
	Controllers bool
	// Args are further flags for kube-apiserver, and ControllerArgs for the controllers.
	Args, ControllerArgs []string
}

// Cluster is a real kube-apiserver with its own authority, token key and etcd prefix.
type Cluster struct {
	// Client is an administrator, in group system:masters.
	*kube.Client
	CA             *CA
	KubeconfigFile string

	dir     string
	args    []string
	options ClusterOptions

	mu      sync.Mutex
	running []*Process
}

// StartCluster starts an empty cluster and waits until it is ready.
func (p *ControlPlane) StartCluster(ctx context.Context, options ClusterOptions) (*Cluster, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(p.Dir, "cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{CA: NewCA(filepath.Base(dir)), dir: dir, options: options}
	c.KubeconfigFile = c.file("kubeconfig")
	admin, serving := c.CA.Client("admin", "system:masters"), c.CA.Server()
	c.Client, err = kube.NewClient(&rest.Config{
		Host:            "https://" + address,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.Cert, CertData: admin.Cert, KeyData: admin.Key},
	})
	if err != nil {
		return nil, err
	}
	for name, data := range map[string][]byte{
		"kubeconfig": c.Kubeconfig(), "ca.crt": c.CA.Cert,
		"tls.crt": serving.Cert, "tls.key": serving.Key, "token.key": encodeKey(newKey()),
	} {
		if err := os.WriteFile(c.file(name), data, 0o600); err != nil {
			return nil, err
		}
	}
	_, port, _ := net.SplitHostPort(address)
	c.args = append([]string{
		"--etcd-servers=" + p.url, "--etcd-prefix=/" + filepath.Base(dir),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--tls-cert-file=" + c.file("tls.crt"), "--tls-private-key-file=" + c.file("tls.key"),
		"--client-ca-file=" + c.file("ca.crt"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.file("token.key"), "--service-account-signing-key-file=" + c.file("token.key"),
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none",
		"--enable-priority-and-fairness=false", "--profiling=false",
		// Its finalizer needs a controller that does not run here.
		"--disable-admission-plugins=StorageObjectInUseProtection",
	}, options.Args...)
	p.mu.Lock()
	p.clusters = append(p.clusters, c)
	p.mu.Unlock()
	if err := c.Start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) file(name string) string { return filepath.Join(c.dir, name) }

// Start brings a stopped cluster back, with the same address and contents.
func (c *Cluster) Start(ctx context.Context) error {
	server, err := c.run("kube-apiserver", c.args...)
	if err != nil {
		return err
	}
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	err = server.waitFor(ctx, func() error {
		_, err := fetch(ctx, httpClient, c.Config.Host+"/readyz")
		return err
	})
	if err != nil || !c.options.Controllers {
		return err
	}
	_, err = c.run("controllers", append([]string{
		"--kubeconfig=" + c.KubeconfigFile, "--root-ca-file=" + c.file("ca.crt"),
		"--service-account-private-key-file=" + c.file("token.key"),
	}, c.options.ControllerArgs...)...)
	return err
}

func (c *Cluster) run(name string, args ...string) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	process, err := StartProcess(program(name, args...), c.file(name+".log"))
	if err == nil {
		c.running = append(c.running, process)
	}
	return process, err
}

// Stop kills the API server and its controllers. Its objects stay in etcd.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range c.running {
		process.Kill()
	}
	c.running = nil
}

// fetch returns the body of a 200 answer.
func fetch(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return body, nil
}
