// Package chart_test checks the ways to install Tenon: the Helm chart, "make
// install" and "make dist".
package chart_test

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

const chart = "deploy/chart"

// try runs a program at the top of the repository.
func try(t *testing.T, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = local.Root()
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := try(t, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return output
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(local.Root(), file))
	harness.Check(t, err)
	return string(data)
}

// find lists the files that match, and makes Go's test cache follow them.
func find(t *testing.T, pattern string) []string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(local.Root(), pattern))
	if len(files) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	for _, file := range files {
		_, err := os.Stat(file)
		harness.Check(t, err)
	}
	return files
}

func shipped(t *testing.T) (names []string) {
	find(t, "bin/tenon")
	find(t, "bin/plugins/*.wasm")
	for _, file := range find(t, "plugins/*/plugin.cue") {
		names = append(names, filepath.Base(filepath.Dir(file)))
	}
	return names
}

func needHelm(t *testing.T) {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("helm is not on the PATH, so the chart is not tested")
	}
	find(t, chart+"/*")
	find(t, chart+"/*/*")
}

func TestTheChartsRolesFollowThePluginsGrants(t *testing.T) {
	t.Parallel()
	names := shipped(t)
	for _, name := range names {
		role, _ := os.ReadFile(filepath.Join(local.Root(), chart, "rbac", name+".yaml"))
		if string(role) != run(t, local.Bin("tenon"), "plugin", "rbac", local.Bin("plugins", name+".wasm")) {
			t.Errorf("%s/rbac/%s.yaml is stale: run `make chart-rbac`", chart, name)
		}
	}
	if roles := find(t, chart+"/rbac/*"); len(roles) > len(names) {
		t.Error("the chart has a role for no plugin: run `make chart-rbac`")
	}
}

func TestTheChartRefusesMisspeltValues(t *testing.T) {
	t.Parallel()
	needHelm(t)
	for value, want := range map[string]string{
		"plugins={schedular}": `"schedular" is not one of ` + strings.Join(shipped(t), ", "),
		"replicaCount=3":      "replicaCount",
	} {
		if output, err := try(t, "helm", "template", chart, "--set", value); err == nil || !strings.Contains(output, want) {
			t.Errorf("--set %s: want a failure that says %q, got:\n%s", value, want, output)
		}
	}
}

func TestTheInstalledChartRunsTheHost(t *testing.T) {
	t.Parallel()
	needHelm(t)
	const ns = "tenon-system"
	c := harness.Own(t)
	c.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, ns)
	values := filepath.Join(t.TempDir(), "values.yaml")
	harness.Check(t, os.WriteFile(values, []byte(`
config:
  scheduler: {purposeMappings: {test: {template: {metadata: {namespace: default}, spec: {profile: small, tenancy: Exclusive}}}}}
policies:
  closed.rego: |
    package tenon.schedule
    deny contains "closed by the chart's policy" if input.parent.metadata.name == "refused"
`), 0o600))
	helm := func(args ...string) {
		run(t, "helm", append(args, "--kubeconfig", c.KubeconfigFile(), "--namespace", ns)...)
	}
	helm("install", "tenon", chart, "--values", values)

	// The API server judges the Pod by the restricted standard. There is no node to run it.
	deployment := c.Get(kube.Deployment.Named(ns, "tenon"))
	pod := c.Apply(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "judged", "namespace": %q}, "spec": %s}`, ns, deployment.Field("spec.template.spec").Raw)
	if !pod.Field("spec.containers.0.securityContext.readOnlyRootFilesystem").Bool() {
		t.Error("the root file system is writable")
	}
	account := c.AsServiceAccount(ns, pod.Text("spec.serviceAccountName"))
	host := account.StartHost(asInPod(t, c, pod))
	probesAnswer(t, host, pod)

	const request = `{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterRequest, metadata: {name: %s, namespace: default}, spec: {purpose: test}}`
	c.WaitCondition(c.Apply(request, "refused"), "Ready", "False", "closed by the chart's policy")
	granted := c.WaitField(c.Apply(request, "granted"), "status.phase", "Granted")
	cluster := c.Get(kube.Kind{APIVersion: granted.GetAPIVersion(), Kind: "Cluster"}.Named("default", granted.Text("status.cluster.name")))
	c.Delete(granted)
	c.WaitGone(granted)
	c.WaitGone(cluster)
	if logs := host.Logs(); strings.Contains(logs, "forbidden") {
		t.Errorf("the chart's RBAC refused the host:\n%s", logs)
	}
	if err := account.TryApply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}`); !apierrors.IsForbidden(err) {
		t.Errorf("writing a kind that no plugin is granted gave %v, want 403", err)
	}
	alertsNameItsMetrics(t, host)

	host.Stop()
	helm("upgrade", "tenon", chart, "--set", "plugins={"+strings.Join(shipped(t), ",")+"}",
		"--set", "pluginObjects.serviceAccounts[0].namespace=default,pluginObjects.serviceAccounts[0].name=default")
	ours := client.MatchingLabels{"app.kubernetes.io/name": "tenon"}
	if got, want := len(c.List(kube.ClusterRoleBinding, "", ours)), 1+len(shipped(t)); got != want {
		t.Errorf("got %d ClusterRoleBindings, want %d: the host's, and one for each plugin", got, want)
	}
	helm("uninstall", "tenon")
	if left := c.List(kube.ClusterRoleBinding, "", ours); len(left) > 0 {
		t.Errorf("uninstalling left %v", left)
	}
}

// asInPod gives the Pod's arguments and mounted ConfigMaps to a local host,
// which has paths and addresses of its own.
func asInPod(t *testing.T, c *harness.Cluster, pod kube.Object) harness.HostOptions {
	mounted := func(path string) map[string]string {
		volume := pod.Text(`spec.containers.0.volumeMounts.#(mountPath=="` + path + `").name`)
		files := map[string]string{}
		for name, text := range c.Get(kube.ConfigMap.Named(pod.GetNamespace(), pod.Text(`spec.volumes.#(name=="`+volume+`").configMap.name`))).Field("data").Map() {
			files[name] = text.String()
		}
		return files
	}
	options := harness.HostOptions{Plugins: shipped(t), Namespace: pod.GetNamespace()}
	for _, arg := range pod.Field("spec.containers.0.args").Array()[1:] {
		switch flag, value, _ := strings.Cut(arg.String(), "="); {
		case flag == "--config":
			options.Config = mounted(filepath.Dir(value))[filepath.Base(value)]
		case flag == "--policies":
			options.Policies = mounted(value)
		case !strings.HasSuffix(flag, "-bind-address"):
			options.Args = append(options.Args, arg.String())
		}
	}
	return options
}

func probesAnswer(t *testing.T, host *harness.Host, pod kube.Object) {
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		response, err := http.Get("http://" + host.HealthAddress + cmp.Or(pod.Text("spec.containers.0."+probe+".httpGet.path"), "/none"))
		harness.Check(t, err)
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("the %s gets %s", probe, response.Status)
		}
	}
}

func alertsNameItsMetrics(t *testing.T, host *harness.Host) {
	metrics, err := host.Metrics(t.Context())
	harness.Check(t, err)
	names := regexp.MustCompile(`tenon_\w+`).FindAllString(read(t, "deploy/alerts.yaml"), -1)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !strings.Contains(string(metrics), "# TYPE "+name+" ") {
			t.Errorf("deploy/alerts.yaml uses %s, which the host does not export", name)
		}
	}
}
