package kcp_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	exports = "root:platform-mesh-system"
	system  = "root:providers:system"
	export  = "providers.platform-mesh.io"
)

var provider = kube.Kind{APIVersion: "providers.platform-mesh.io/v1alpha1", Kind: "Provider"}

// seeded is the stand-in with the tree that Providers need.
func seeded(t *testing.T) *harness.KCP {
	t.Helper()
	k := harness.SharedKCP(t)
	k.StandIn()
	k.SeedProviders("")
	return k
}

func get(t *testing.T, as *kube.Client, url string, header ...string) *http.Response {
	t.Helper()
	client, err := rest.HTTPClientFor(as.Config)
	harness.Check(t, err)
	request, err := http.NewRequestWithContext(harness.Context(t), http.MethodGet, url, nil)
	harness.Check(t, err)
	request.Header["Accept"] = header
	response, err := client.Do(request)
	harness.Check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func wantCodes(t *testing.T, as *kube.Client, base string, codes map[string]int) {
	t.Helper()
	for path, want := range codes {
		if got := get(t, as, base+path).StatusCode; got != want {
			t.Errorf("GET %s: %d, want %d", path, got, want)
		}
	}
}

func TestFrontProxyAnswers(t *testing.T) {
	k := seeded(t)
	name := k.In("root:providers").Get(kube.Workspace.Named("", "system")).Text("spec.cluster")
	wantCodes(t, k.Admin(), k.URL, map[string]int{
		"/readyz":                             200,
		"/clusters/root/readyz":               200,
		"/clusters/" + system + "/api/v1":     200,
		"/clusters/" + name + "/api/v1":       200,
		"/clusters/root/clusters/root/api/v1": 404,
		"/clusters/root:missing/api/v1":       403,
		"/clusters/*/api/v1/secrets":          403,
		"/clusters/system:admin/api/v1":       403,

		"/clusters/root/api/v1/pods":                                  404,
		"/clusters/root/apis/apps/v1":                                 404,
		"/clusters/root/apis/apis.kcp.io/v1alpha1/apiexports":         404,
		"/clusters/root/apis/apis.kcp.io/v1alpha2/apiexports":         200,
		"/clusters/root:providers/apis/tenancy.kcp.io/v1alpha1":       200,
		"/clusters/" + system + "/apis/tenancy.kcp.io/v1alpha1":       404,
		"/clusters/" + system + "/apis/" + provider.APIVersion:        200,
		"/clusters/" + exports + "/apis/" + provider.APIVersion:       404,
		"/clusters/" + exports + "/api/v1/namespaces/default":         200,
		"/clusters/root:providers/api/v1/namespaces/default":          404,
		"/clusters/root:providers/api/v1/namespaces/default/services": 404,
	})
	if _, err := k.Admin().Raw.RESTMapper().RESTMapping(kube.Service.GVK().GroupKind()); err == nil {
		t.Error("discovery shows Services")
	}
	if err := k.In("root:providers").TryApply(kube.Secret.Named("default", "a").New(nil).String()); !apierrors.IsNotFound(err) {
		t.Errorf("writing to a missing namespace: %v", err)
	}
	if !strings.HasSuffix(k.Admin().Config.Host, "/clusters/root") {
		t.Errorf("the kubeconfig's server is %s", k.Admin().Config.Host)
	}

	masters, err := k.StandIn().As("someone", "system:masters")
	harness.Check(t, err)
	wantCodes(t, masters, k.URL, map[string]int{"/clusters/root/api/v1": 403})

	k.StandIn().AnswerAsShard.Store(true)
	defer k.StandIn().AnswerAsShard.Store(false)
	wantCodes(t, k.Admin(), k.URL, map[string]int{"/clusters/root:missing/api/v1": 404})
}

func TestAdmissionRefuses(t *testing.T) {
	k := seeded(t)
	const (
		workspace = "{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: %s}, spec: %s}"
		typ       = "{apiVersion: tenancy.kcp.io/v1alpha1, kind: WorkspaceType, metadata: {name: a}, spec: %s}"
		schema    = `{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: %s}, spec: {group: providers.platform-mesh.io, scope: Cluster,
  names: {kind: Provider, listKind: ProviderList, plural: providers, singular: provider}, versions: [{name: v2, served: true, storage: true, schema: {type: %s}}]}}`
		apis = "{apiVersion: apis.kcp.io/v1alpha2, kind: %s, metadata: {name: a}, spec: %s}"
	)
	for _, c := range []struct{ in, object, says string }{
		{"root", fmt.Sprintf(workspace, "a", "{type: {name: missing}}"), "root:missing does not exist"},
		{"root", fmt.Sprintf(workspace, "a", "{type: {name: provider, path: root}}"), "does not allow a parent"},
		{"root:providers", fmt.Sprintf(workspace, "a", "{type: {name: universal, path: root}}"), "does not allow a child"},
		{"root", fmt.Sprintf(workspace, "a", "{cluster: mine}"), "only kcp sets"},
		{"root", fmt.Sprintf(workspace, "providers", `{type: {name: providers, path: root}, URL: "https://example.com"}`), "only kcp sets"},
		{"root", fmt.Sprintf(typ, `{defaultAPIBindings: [{path: "root:missing", export: a}]}`), "no permission to bind"},
		{"root", fmt.Sprintf(typ, "{defaultChildWorkspaceType: {name: universal}}"), "needs a path"},
		{exports, fmt.Sprintf(schema, "1.providers."+export, "object"), "starts with a letter"},
		{exports, fmt.Sprintf(schema, "open.providers."+export, "object"), "immutable"},
		{exports, fmt.Sprintf(schema, "v2.providers."+export, "string"), "must be object"},
		{exports, fmt.Sprintf(apis, "APIExport", "{permissionClaims: [{group: tenancy.kcp.io, resource: workspaces, verbs: [get]}]}"), "identityHash"},
		{exports, fmt.Sprintf(apis, "APIExport", "{resources: [{group: example.com, name: as, schema: v1.bs.example.com, storage: {crd: {}}}]}"), "must end in"},
		{system, fmt.Sprintf(apis, "APIBinding", `{reference: {export: {path: "root:providers", name: missing}}}`), "no permission to bind"},
	} {
		if err := k.In(c.in).TryApply(c.object); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s\ngot %v, want 403 with %q", c.object, err, c.says)
		}
	}
}

func TestWorkspaceLifecycle(t *testing.T) {
	k := seeded(t)
	root, parent, inside := k.In("root"), k.In(exports), k.In(exports+":a")
	root.Apply(`{apiVersion: tenancy.kcp.io/v1alpha1, kind: WorkspaceType, metadata: {name: guarded}, spec: {initializer: true}}`)
	const workspace = `{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: a}, spec: %s}`
	w := parent.Apply(workspace, "{type: {name: guarded}}")
	if w.Text("spec.type.path") != "root" || w.Text("spec.cluster") != "" || w.Text("status.phase") == "Ready" {
		t.Errorf("a new Workspace is %s", w)
	}
	wantCodes(t, k.Admin(), k.URL, map[string]int{"/clusters/" + exports + ":a/api/v1": 403})

	// An initializer that is not kcp's own holds the phase, while the workspace is served.
	cluster := inside.WaitExists(kube.LogicalCluster.Named("", "cluster"))
	w = parent.WaitField(w, "status.initializers", `["root:guarded"]`)
	if w.Text("status.phase") != "Initializing" || cluster.GetAnnotations()["kcp.io/path"] != exports+":a" {
		t.Errorf("got %s\nand %s", w, cluster)
	}
	inside.PatchStatus(cluster, "status: {initializers: null}")
	parent.WaitField(w, "status.phase", "Ready")
	w = parent.Apply(workspace, "{type: {name: guarded}}")
	name := w.Text("spec.cluster")
	if len(name) != 16 || w.Text("spec.URL") != k.URL+"/clusters/"+exports+":a" || w.Text("spec.type.path") != "root" {
		t.Errorf("after a second apply: %s", w)
	}

	ns := inside.Namespace()
	held := inside.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: %s, finalizers: [example.com/hold]}}`, ns)
	if got := inside.List(kube.ConfigMap, ns)[0].GetAnnotations()["kcp.io/cluster"]; got != name || held.GetAnnotations()["kcp.io/cluster"] != name {
		t.Errorf("kcp.io/cluster is %q, want %q", got, name)
	}
	parent.Delete(w)
	inside.WaitField(held, "metadata.deletionGracePeriodSeconds", 0)
	if got := parent.Get(w).Text("status.phase"); got != "Ready" {
		t.Errorf("while deleting, the phase is %s", got)
	}
	inside.Patch(held, "metadata: {finalizers: null}")
	parent.WaitGone(w)
	wantCodes(t, k.Admin(), k.URL, map[string]int{"/clusters/" + exports + ":a/api/v1": 403, "/clusters/" + name + "/api/v1": 403})

	parent.Apply(workspace, "{}")
	w = parent.WaitField(w, "status.phase", "Ready")
	inside.WaitExists(kube.Namespace.Named("", "default"))
	if w.Text("spec.type.name") != "universal" || w.Text("spec.cluster") == name || inside.Exists(kube.Namespace.Named("", ns)) {
		t.Errorf("re-created without a type: %s", w)
	}
	parent.Delete(w)
	parent.WaitGone(w)
}

func TestTokensWorkOnlyAtHome(t *testing.T) {
	k := seeded(t)
	home := k.In(system)
	secret := home.Apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: default}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: a, annotations: {kubernetes.io/service-account.name: a}}`)
	if secret.SecretValue("token") != "" {
		t.Error("the token came at once")
	}
	secret = home.Wait(secret, func(o kube.Object) error {
		if o.SecretValue("token") == "" {
			return errors.New("no token")
		}
		return nil
	})
	if ca := secret.SecretValue("ca.crt"); ca == "" || ca == string(k.Admin().Config.CAData) {
		t.Errorf("ca.crt is %q, want one that is not the front proxy's", ca)
	}
	requested := home.AsServiceAccount("default", "a").Client
	stored := &kube.Client{Config: rest.CopyConfig(requested.Config)}
	stored.Config.BearerToken = secret.SecretValue("token")
	for _, as := range []*kube.Client{requested, stored} {
		wantCodes(t, as, k.URL+"/clusters/", map[string]int{system + "/api/v1": 200, system + "/api/v1/secrets": 403, "root/api/v1": 403})
	}
}

func TestDependentOfAnOwnerElsewhereIsCollected(t *testing.T) {
	k := seeded(t)
	owner := k.In("root").Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}`)
	c := k.In(exports)
	c.WaitGone(c.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]}}`, owner.GetUID()))
}

func TestTapSeesOnlyOtherUsers(t *testing.T) {
	k := seeded(t)
	k.Reset()
	k.In("root").Namespace()
	admin, err := kcp.In(k.Admin(), exports)
	harness.Check(t, err)
	ns := harness.Connect(t, string(admin.Kubeconfig())).Namespace()
	if w := k.Writes(); len(w) != 1 || w[0].Cluster != exports || w[0].Name != ns {
		t.Errorf("recorded %v", w)
	}
}
