package chart_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

const (
	namespace = "tenon-system"
	request   = `{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterRequest, metadata: {name: %s, namespace: default}, spec: {purpose: test}}`
)

func TestTheInstalledChartRunsTheHost(t *testing.T) {
	t.Parallel()
	needHelm(t)
	c := harness.Own(t)
	c.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, namespace)
	helm := func(args ...string) {
		run(t, "helm", append(args, "--kubeconfig", c.KubeconfigFile(), "--namespace", namespace)...)
	}
	upgrade := func(values ...string) {
		args := []string{"upgrade", "--install", "tenon", chart, "--set-json",
			`config={"scheduler": {"purposeMappings": {"test": {"template": {"spec": {"profile": "small", "tenancy": "Exclusive"}}}}}}`}
		for _, value := range values {
			args = append(args, "--set-json", value)
		}
		helm(args...)
	}

	// A shipped plugin, under a policy that an upgrade takes away.
	upgrade(`policies={"closed.rego": "package tenon.schedule\ndeny contains \"closed today\" if true"}`)
	p := startPod(t, c)
	first := c.WaitCondition(c.Apply(request, "first"), "Ready", "False", "closed today")
	upgrade()
	p.mount()
	cluster := c.Get(clusterOf(c.WaitField(first, "status.phase", "Granted")))
	c.Delete(first)
	c.WaitGone(first)
	c.WaitGone(cluster)
	p.checkProbes()
	// One of the alerts' metrics exists only while something does not load.
	upgrade(`policies={"broken.rego": "package"}`)
	p.mount()
	p.host.WaitLog("broken.rego")
	p.checkAlerts()
	p.stop()

	// No shipped plugin, but one from a registry, which acts as another ServiceAccount.
	upgrade(`plugins=[]`, `pluginObjects.serviceAccounts=[{"namespace": "default", "name": "default"}]`)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tenon, wasm, image := local.Bin("tenon"), local.Bin("plugins", "scheduler.wasm"), server.Listener.Addr().String()+"/scheduler:1"
	run(t, tenon, "plugin", "push", wasm, image)
	c.Apply(run(t, tenon, "plugin", "rbac", wasm, "--service-account", "default/default"))
	p = startPod(t, c)
	if err := p.account.TryApply(request, "own"); !apierrors.IsForbidden(err) {
		t.Errorf("writing for a plugin that is no longer chosen gave %v, want 403", err)
	}
	c.WaitCondition(c.Apply(`{apiVersion: tenon.dev/v1alpha1, kind: Plugin, metadata: {name: scheduler},
  spec: {image: %q, serviceAccountRef: {namespace: default, name: default}}}`, image), "Ready", "True")
	c.WaitField(c.Apply(request, "second"), "status.phase", "Granted")
	// Until the Plugin came, the host looked for the parents of the one that it had lost.
	p.stop("waiting to watch parents")

	upgrade(`plugins=["` + strings.Join(shipped(t), `","`) + `"]`)
	ours := client.MatchingLabels{"app.kubernetes.io/name": "tenon"}
	if got, want := len(c.List(kube.ClusterRoleBinding, "", ours)), 1+len(shipped(t)); got != want {
		t.Errorf("got %d ClusterRoleBindings, want %d: the host's, and one for each plugin", got, want)
	}
	helm("uninstall", "tenon")
	if left := c.List(kube.ClusterRoleBinding, "", ours); len(left) > 0 {
		t.Errorf("uninstalling left %v", left)
	}
}

func clusterOf(request kube.Object) kube.Ref {
	return kube.Kind{APIVersion: request.GetAPIVersion(), Kind: "Cluster"}.Named(request.Text("status.cluster.namespace"), request.Text("status.cluster.name"))
}

// pod stands in for a node: it runs the local binary as the Deployment's Pod
// says, but on loopback and with its volumes under root.
type pod struct {
	kube.Object
	t                *testing.T
	cluster, account *harness.Cluster
	host             *harness.Host
	root             string
}

func startPod(t *testing.T, c *harness.Cluster) *pod {
	p := &pod{t: t, cluster: c, root: t.TempDir()}
	// Creating it has the API server judge it by the namespace's standard.
	p.Object = c.Apply(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q, "namespace": %q}, "spec": %s}`,
		harness.Unique("tenon"), namespace, c.Get(kube.Deployment.Named(namespace, "tenon")).Field("spec.template.spec").Raw)
	if !p.Field("spec.containers.0.securityContext.readOnlyRootFilesystem").Bool() {
		t.Error("the root file system is writable")
	}
	p.mount()
	options := harness.HostOptions{Plugins: shipped(t)}
	for _, arg := range p.Field("spec.containers.0.args").Array()[1:] {
		if !strings.Contains(arg.Str, "-bind-address=") {
			options.Args = append(options.Args, strings.Replace(arg.Str, "=/", "="+p.root+"/", 1))
		}
	}
	p.account = c.AsServiceAccount(namespace, p.Text("spec.serviceAccountName"))
	p.host = p.account.StartHost(options)
	return p
}

// mount brings the volumes up to date. As in a Pod, a ConfigMap's keys are
// links into ..data, which is a link that is swapped.
func (p *pod) mount() {
	for _, mount := range p.Field("spec.containers.0.volumeMounts").Array() {
		dir := filepath.Join(p.root, mount.Get("mountPath").Str)
		harness.Check(p.t, os.MkdirAll(dir, 0o700))
		name := p.Text(`spec.volumes.#(name=="` + mount.Get("name").Str + `").configMap.name`)
		if name == "" {
			continue
		}
		version, err := os.MkdirTemp(dir, "..version")
		harness.Check(p.t, err)
		data := p.cluster.Get(kube.ConfigMap.Named(namespace, name)).Field("data").Map()
		for key, text := range data {
			harness.Check(p.t, os.WriteFile(filepath.Join(version, key), []byte(text.Str), 0o600))
		}
		harness.Check(p.t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..data_tmp")))
		harness.Check(p.t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		for key := range data {
			_ = os.Symlink(filepath.Join("..data", key), filepath.Join(dir, key)) // it may be there
		}
		links, _ := filepath.Glob(filepath.Join(dir, "[^.]*"))
		for _, link := range links {
			if !data[filepath.Base(link)].Exists() {
				harness.Check(p.t, os.Remove(link))
			}
		}
	}
}

// stop fails the test if the host was refused anything, except in the log messages given.
func (p *pod) stop(expected ...string) {
	p.host.Stop()
	for line := range strings.Lines(p.host.Logs()) {
		if strings.Contains(line, "forbidden") && !slices.Contains(expected, gjson.Get(line, "msg").Str) {
			p.t.Errorf("the chart's RBAC refused the host: %s", line)
		}
	}
}

func (p *pod) checkProbes() {
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		response, err := http.Get("http://" + p.host.HealthAddress + p.Text("spec.containers.0."+probe+".httpGet.path"))
		harness.Check(p.t, err)
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			p.t.Errorf("the %s gets %s", probe, response.Status)
		}
	}
}

func (p *pod) checkAlerts() {
	metrics, err := p.host.Metrics(p.t.Context())
	harness.Check(p.t, err)
	alerts, err := os.ReadFile(filepath.Join(local.Root(), "deploy", "alerts.yaml"))
	harness.Check(p.t, err)
	for _, name := range regexp.MustCompile(`tenon_\w+`).FindAllString(string(alerts), -1) {
		if !strings.Contains(string(metrics), "# TYPE "+name+" ") {
			p.t.Errorf("deploy/alerts.yaml uses %s, which the host does not export", name)
		}
	}
}
