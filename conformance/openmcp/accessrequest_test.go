package openmcp_test

import (
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// cluster makes a Cluster in a new namespace.
func (l landscape) cluster(profile, kubeconfig string) kube.Ref {
	l.t.Helper()
	cluster := l.platform.Apply(`{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: Cluster, metadata: {name: c, namespace: %s}, spec: {profile: %s, tenancy: Shared}}`,
		l.platform.Namespace(), profile).Ref()
	l.provide(cluster, kubeconfig)
	return cluster
}

// request makes an AccessRequest; spec is the rest of its spec, in YAML's flow style.
func (l landscape) request(namespace string, cluster kube.Ref, spec string) kube.Object {
	l.t.Helper()
	return l.platform.Apply(`
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: AccessRequest
metadata: {name: r, namespace: %s}
spec: {clusterRef: {namespace: %s, name: %s}, %s}
`, namespace, cluster.Namespace, cluster.Name, spec)
}

func (l landscape) secretOf(request kube.Object) kube.Object {
	l.t.Helper()
	request = l.platform.WaitField(request, "status.phase", "Granted")
	return l.platform.Get(kube.Secret.Named(request.GetNamespace(), request.Text("status.secretRef.name")))
}

func TestPermissionsGiveAnAccountAndDriftIsRepaired(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cluster := l.cluster("small", l.workload.Kubeconfig())
	secret := l.secretOf(l.request(cluster.Namespace, cluster, `permissions: [
  {namespace: default, rules: [{apiGroups: [""], resources: [secrets], verbs: ["*"]}]},
  {rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}]`))
	user := holder(t, secret)
	wantRights(t, user, "default", "* secrets", "* configmaps")
	wantRights(t, user, "kube-system", "* configmaps")

	for _, ref := range l.granted(cluster.Namespace) {
		switch ref.Kind {
		case "Role":
			l.workload.Patch(ref, `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`)
			l.workload.WaitField(ref, "rules.0.resources.0", "secrets")
		case "ClusterRoleBinding":
			l.workload.Delete(ref)
			l.workload.WaitExists(ref)
		}
	}
	wantRights(t, user, "default", "* secrets", "* configmaps")
	if l.platform.Get(secret).GetResourceVersion() != secret.GetResourceVersion() {
		t.Error("repairing the roles rewrote the Secret")
	}
}

func TestChangedRoleRefReplacesItsBinding(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cluster := l.cluster("small", l.workload.Kubeconfig())
	request := l.request(cluster.Namespace, cluster, `token: {roleRefs: [{kind: ClusterRole, name: edit}]}`)
	user := holder(t, l.secretOf(request))
	wantList(t, user, kube.Secret, "default", allowed)

	l.platform.Patch(request, `spec: {token: {roleRefs: [{kind: ClusterRole, name: view}]}}`)
	l.platform.WaitCondition(request, "Ready", "True")
	wantList(t, user, kube.ConfigMap, "default", allowed)
	wantList(t, user, kube.Secret, "default", forbidden)
}

func TestPolicyDecidesClustersAndRights(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cluster := l.cluster("small", l.workload.Kubeconfig())

	outsider := l.request(l.platform.Namespace(), cluster, `token: {}`)
	l.platform.WaitCondition(outsider, "Ready", "False", "Denied", "reaches only a Cluster in namespace")
	greedy := l.request(cluster.Namespace, cluster, `permissions: [{rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]}]`)
	l.platform.WaitCondition(greedy, "Ready", "False", "Denied", "no request gets at nodes")

	for _, request := range []kube.Object{outsider, greedy} {
		if got := l.granted(request.GetNamespace()); len(got) > 0 || l.platform.Exists(kube.Secret.Named(request.GetNamespace(), "r.kubeconfig")) {
			t.Errorf("%s is denied, yet has a Secret or %v", request.Ref(), got)
		}
		l.platform.Delete(request)
		l.platform.WaitGone(request)
	}
}

func TestDeletionWaitsForAnUnreachableClusterButNotForOneThatIsGone(t *testing.T) {
	t.Parallel()
	l := shared(t)
	proxy := l.workload.Proxy()
	cluster := l.cluster("small", string(proxy.Kubeconfig()))
	request := l.request(cluster.Namespace, cluster, `token: {}`)
	secret := l.secretOf(request)

	proxy.Refuse()
	l.platform.Delete(request)
	l.platform.WaitCondition(request, "Ready", "False", "Unreachable")

	l.platform.Delete(cluster)
	l.platform.WaitGone(request)
	if l.platform.Exists(secret) {
		t.Error("the request's Secret is left")
	}
}

func TestRequestDeletesAfterItsClusterAndKubeconfig(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cluster := l.cluster("small", l.workload.Kubeconfig())
	request := l.request(cluster.Namespace, cluster, `token: {}`)
	l.secretOf(request)

	l.platform.Delete(kube.Secret.Named(cluster.Namespace, "c-kubeconfig"))
	l.platform.Delete(cluster)
	l.platform.WaitCondition(request, "Ready", "False", "WaitingForCluster")
	l.platform.Delete(request)
	l.platform.WaitGone(request)
}

func TestRequestEndsWithItsTTL(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cluster := l.cluster("small", l.workload.Kubeconfig())
	request := l.request(cluster.Namespace, cluster, `token: {}, ttl: 1h`)
	if got, want := seconds(t, l.secretOf(request), "expirationTimestamp"), request.GetCreationTimestamp().Unix()+3600; got > want+60 {
		t.Errorf("the token expires at %d, after the request at %d", got, want)
	}
	l.platform.Patch(request, `spec: {ttl: 5s}`)
	l.platform.WaitGone(request)
	if left := l.granted(cluster.Namespace); len(left) > 0 {
		t.Errorf("the workload cluster still has %v", left)
	}
}

func TestAnotherProvidersRequestIsOnlyRouted(t *testing.T) {
	t.Parallel()
	l := shared(t)
	l.platform.Apply(`
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterProfile
metadata: {name: foreign}
spec: {providerRef: {name: gardener}, providerConfigRef: {name: none}, supportedVersions: []}`)
	cluster := l.cluster("foreign", l.workload.Kubeconfig())
	request := l.request(cluster.Namespace, cluster, `token: {}`)
	l.platform.WaitField(request, `metadata.labels.clusters\.openmcp\.cloud/provider`, "gardener")
	l.platform.WaitField(request, "status.observedGeneration", 1)

	l.platform.PatchStatus(request, `status: {phase: Granted, secretRef: {name: theirs}}`)
	l.platform.Patch(request, `spec: {token: {roleRefs: [{kind: ClusterRole, name: view}]}}`)
	request = l.platform.WaitField(request, "status.observedGeneration", 2)
	if request.Text("status.phase") != "Pending" || request.Text("status.secretRef.name") != "theirs" || len(l.granted(cluster.Namespace)) > 0 {
		t.Errorf("want it Pending again and otherwise untouched, got %s", request.Text("status"))
	}
	l.platform.Patch(request, `spec: {ttl: 5s}`)
	l.platform.WaitGone(request)
}

// The OpenIDConnect kind is served, but no authenticator acts on it: the test impersonates the issuer's user.
func TestOIDCNeedsAClusterThatTakesAnIssuer(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cluster := l.cluster("small", l.workload.Kubeconfig())
	request := l.request(cluster.Namespace, cluster, `oidc: {name: corp, issuer: "https://login.example.com", clientID: k8s,
  roles: [{name: `+cluster.Namespace+`, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}],
  roleBindings: [{subjects: [{kind: User, name: `+cluster.Namespace+`}], roleRefs: [{kind: ClusterRole, name: `+cluster.Namespace+`}]}]}`)
	l.platform.WaitField(request, "status.phase", "Denied")

	issuers := kube.Kind{APIVersion: "authentication.gardener.cloud/v1alpha1", Kind: "OpenIDConnect", ClusterScoped: true}
	l.workload.InstallCRDs(issuers)
	if kubeconfig := l.secretOf(request).SecretValue("kubeconfig"); !strings.Contains(kubeconfig, "oidc-login") || strings.Contains(kubeconfig, "token:") || strings.Contains(kubeconfig, "client-key") {
		t.Error("want a kubeconfig that logs in and holds no credential")
	}
	if got := one(t, l.workload.List(issuers, "")).Text("spec.usernamePrefix"); got != "corp:" {
		t.Errorf("the users' prefix is %q", got)
	}
	config := *l.workload.Client.Config
	config.Impersonate.UserName = "corp:" + cluster.Namespace
	user := l.workload.For(t)
	var err error
	user.Client, err = kube.NewClient(&config)
	harness.Check(t, err)
	wantRights(t, user, "default", "list pods")

	l.platform.Delete(request)
	l.platform.WaitGone(request)
	if left := l.workload.List(issuers, ""); len(left) > 0 {
		t.Errorf("the cluster still trusts %v", left)
	}
}
