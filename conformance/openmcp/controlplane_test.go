package openmcp_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestManagedControlPlaneFromOrderToDeletion(t *testing.T) {
	t.Parallel()
	l := shared(t)
	home, apps := l.onboarding.Namespace(), harness.Unique("apps")
	cp := l.onboarding.Apply(`
apiVersion: core.openmcp.cloud/v2alpha1
kind: ManagedControlPlane
metadata: {name: shop, namespace: %s}
spec:
  iam:
    tokens:
    - name: ci
      permissions:
      - {namespace: %s, rules: [{apiGroups: [""], resources: [secrets], verbs: [list, create]}]}
      - {rules: [{apiGroups: [""], resources: [configmaps], verbs: [list]}]}
`, home, apps)
	cluster, request := l.provision(cp)
	platformNamespace := kube.Namespace.Named("", request.GetNamespace())

	t.Log("the kubeconfig can do what was asked, and nothing else")
	cp = l.onboarding.WaitField(cp, "status.phase", "Ready")
	secret := l.onboarding.Get(kube.Secret.Named(home, cp.Text("status.access.token_ci.name")))
	user := holder(t, secret)
	wantRights(t, user, apps, "list secrets", "create secrets", "list configmaps")
	wantRights(t, user, "default", "list configmaps")
	wantList(t, user, kube.Secret, apps, allowed)
	wantList(t, user, kube.ConfigMap, "", allowed)
	wantList(t, user, kube.Secret, "default", forbidden)

	t.Log("the Cluster's state is mirrored")
	const health = `status: {phase: Ready, observedGeneration: 1, endpoints: [{name: external, url: "https://shop.example.com"}],
  conditions: [{type: Healthy, status: %q, reason: Probed, message: by the provider, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`
	l.platform.PatchStatus(cluster, health, "False")
	if cp = l.onboarding.WaitCondition(cp, "Cluster.Healthy", "False", "by the provider"); cp.Text("status.phase") != "Progressing" || cp.Text("status.endpoints.0.name") != "api" {
		t.Errorf("want Progressing with the endpoint api, got %s", cp.Text("status"))
	}
	l.platform.PatchStatus(cluster, health, "True")
	l.onboarding.WaitField(cp, "status.phase", "Ready")

	t.Log("narrowing reaches the token that is already out")
	l.onboarding.Patch(cp, `spec: {iam: {tokens: [{name: ci, permissions: [{namespace: %s, rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}]}]}}`, apps)
	wantRights(t, user, apps, "list secrets")
	wantList(t, user, kube.ConfigMap, "", forbidden)
	l.onboarding.WaitCondition(cp, "Ready", "True")
	if got := l.granted(request.GetNamespace()); len(got) != 3 {
		t.Errorf("want an account, a Role and its binding, got %v", got)
	}

	t.Log("a service goes first, while access still works")
	databases := kube.Kind{APIVersion: "db.example.com/v1", Kind: "Database"}
	l.onboarding.InstallCRDs(databases)
	provider := l.platform.Apply(`{apiVersion: openmcp.cloud/v1alpha1, kind: ServiceProvider, metadata: {name: %s}, spec: {image: db}}`, harness.Unique("db"))
	l.platform.WaitField(provider, "status.observedGeneration", 1)
	l.platform.PatchStatus(provider, `status: {resources: [{group: db.example.com, version: v1, kind: Database}, {group: gone.example.com, version: v1, kind: Uninstalled}]}`)
	database := l.onboarding.Apply(`{apiVersion: db.example.com/v1, kind: Database, metadata: {name: shop, namespace: %s, finalizers: [example.com/busy]}}`, home)
	extra := l.platform.Apply(`{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterRequest, metadata: {name: extra, namespace: %s}, spec: {purpose: mcp}}`, request.GetNamespace())
	extra = l.platform.WaitField(extra, "status.phase", "Granted")
	_, err := l.onboarding.Client.EnsureFinalizer(t.Context(), l.onboarding.Get(cp), "request.clusters.openmcp.cloud/extra", true)
	harness.Check(t, err)
	l.onboarding.Delete(cp)
	l.onboarding.WaitCondition(cp, "AllServicesDeleted", "False", "WaitingForServiceDeletion")
	wantList(t, user, kube.Secret, apps, allowed)
	l.onboarding.Patch(database, `metadata: {finalizers: []}`)

	t.Log("nothing is left on any of the three")
	l.onboarding.WaitGone(cp)
	if l.onboarding.Exists(database) || len(l.onboarding.List(kube.Secret, home)) > 0 {
		t.Error("the onboarding cluster still has the service or a Secret")
	}
	for _, ref := range []kube.Ref{platformNamespace, cluster, clusters.Named(fleet, extra.Text("status.cluster.name"))} {
		if l.platform.Exists(ref) {
			t.Errorf("the platform cluster still has %s", ref)
		}
	}
	if left := l.granted(request.GetNamespace()); len(left) > 0 {
		t.Errorf("the workload cluster still has %v", left)
	}
	wantList(t, user, kube.Secret, apps, unauthorized)
}

func TestNewerNamesAndRemovingAnEntry(t *testing.T) {
	t.Parallel()
	for _, kind := range []kube.Kind{controlPlanes, {APIVersion: "core.openmcp.cloud/v2alpha1", Kind: "ManagedControlPlaneV2"}} {
		t.Run(kind.Kind, func(t *testing.T) {
			t.Parallel()
			l := shared(t)
			home := l.onboarding.Namespace()
			cp := l.onboarding.Apply(`{apiVersion: %s, kind: %s, metadata: {name: a, namespace: %s}, spec: {iam: {tokens: [{name: stays}, {name: goes}]}}}`,
				kind.APIVersion, kind.Kind, home)
			_, request := l.provision(cp)
			l.onboarding.WaitField(cp, "status.phase", "Ready")

			l.onboarding.Patch(cp, `spec: {iam: {tokens: [{name: stays}]}}`)
			cp = l.onboarding.WaitCondition(cp, "Ready", "True")
			if got := cp.Text("status.access.@keys"); got != `["token_stays"]` || cp.Condition("AccessReady.token_goes").Status != "" {
				t.Errorf("the status still speaks of the removed entry: %s", cp.Text("status"))
			}
			one(t, l.onboarding.List(kube.Secret, home))
			one(t, l.platform.List(accessRequests, request.GetNamespace()))
			if got := l.granted(request.GetNamespace()); len(got) != 1 {
				t.Errorf("want one account, got %v", got)
			}
		})
	}
}

// The onboarding cluster is the platform here, as it is by default.
func TestTokenIsRenewedAndItsCopyFollows(t *testing.T) {
	t.Parallel()
	platform := harness.Own(t)
	l := landscape{onboarding: platform, platform: platform, workload: harness.Named(t, "workload"), t: t}
	if local.UpstreamCRDs() != "" {
		platform.InstallCRDs(accessRequests, clusters, clusterRequests, clusterProfiles, controlPlanes)
	}
	options := harness.HostOptions{Plugins: []string{"scheduler", "accessrequest", "controlplane"}, Config: schedulerConfig}
	host := platform.StartHost(options)
	platform.Apply(landscapeObjects)
	home := platform.Namespace()
	cp := platform.Apply(`
apiVersion: core.open-control-plane.io/v2alpha1
kind: ControlPlane
metadata: {name: shop, namespace: %s}
spec:
  iam:
    tokens:
    - {name: ci, roleRefs: [{kind: ClusterRole, name: view}]}
    - {name: idle}
`, home)
	cluster, _ := l.provision(cp)
	proxy := l.workload.Proxy()
	l.provide(cluster, string(proxy.Kubeconfig()))
	platform.WaitField(cp, "status.phase", "Ready")

	t.Log("until it is due, not even a restart writes anything")
	host.NoWrites(host.Restart, proxy)
	host.Stop()

	secret := platform.Get(kube.Secret.Named(home, "token-ci.shop.kubeconfig"))
	options.Args = []string{"--max-token-age", "2s"}
	platform.StartHost(options)
	// The second renewal comes from the host's timer alone.
	for range 2 {
		old := secret
		secret = platform.Wait(old, func(o kube.Object) error {
			if o.SecretValue("kubeconfig") == old.SecretValue("kubeconfig") {
				return errors.New("the copy holds the old token")
			}
			return nil
		})
		issued, expired := seconds(t, secret, "creationTimestamp"), seconds(t, old, "expirationTimestamp")
		if issued >= expired || seconds(t, secret, "expirationTimestamp") <= expired {
			t.Errorf("want a token issued before %d that outlives it, got one issued at %d", expired, issued)
		}
		wantList(t, holder(t, secret), kube.ConfigMap, "", allowed)
	}
}

func seconds(t *testing.T, secret kube.Object, key string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(secret.SecretValue(key), 10, 64)
	harness.Check(t, err)
	return n
}

// The former operator made the Namespace and the request, and the default policies let only the Namespace be adopted.
func TestControlPlaneThatWasDeniedStillDeletesItsServicesFirst(t *testing.T) {
	t.Parallel()
	l := shared(t)
	home := l.onboarding.Namespace()
	text := `{apiVersion: core.openmcp.cloud/v2alpha1, kind: ManagedControlPlane, metadata: {name: shop, namespace: %s, annotations: {%s}}, spec: {iam: {}}}`
	cp := l.onboarding.Apply(text, home, "")
	cluster, request := l.provision(cp)
	l.onboarding.WaitField(cp, "status.phase", "Ready")
	l.onboarding.WaitCondition(l.onboarding.Apply(text, home, `tenon.dev/paused: "true"`), "Paused", "True")
	l.platform.Patch(request, `metadata: {managedFields: [{}], annotations: {tenon.dev/owner: null, tenon.dev/applied: null}}`)
	l.onboarding.WaitCondition(l.onboarding.Apply(text, home, `tenon.dev/adopt: "true"`), "Ready", "False", "Denied", "may not adopt ClusterRequest")

	queues := kube.Kind{APIVersion: "queue.example.com/v1", Kind: "Queue"}
	l.onboarding.InstallCRDs(queues)
	provider := l.platform.Apply(`{apiVersion: openmcp.cloud/v1alpha1, kind: ServiceProvider, metadata: {name: %s}, spec: {image: queue}}`, harness.Unique("queue"))
	l.platform.WaitField(provider, "status.observedGeneration", 1)
	l.platform.PatchStatus(provider, `status: {resources: [{group: queue.example.com, version: v1, kind: Queue}]}`)
	queue := l.onboarding.Apply(`{apiVersion: queue.example.com/v1, kind: Queue, metadata: {name: shop, namespace: %s, finalizers: [example.com/busy]}}`, home)

	whole := []kube.Object{l.platform.Get(cluster), request, l.platform.Get(kube.Namespace.Named("", request.GetNamespace()))}
	l.onboarding.Delete(cp)
	l.onboarding.WaitCondition(cp, "AllServicesDeleted", "False", "WaitingForServiceDeletion")
	l.platform.Kept(whole...)
	l.onboarding.Patch(queue, `metadata: {finalizers: []}`)
	l.onboarding.WaitGone(cp)
	for _, o := range whole {
		l.platform.WaitGone(o)
	}
}

func TestControlPlaneThatIsRestoredFirstWaitsForItsRequest(t *testing.T) {
	t.Parallel()
	c := harness.Own(t)
	host := c.StartHost(harness.HostOptions{Plugins: []string{"scheduler", "accessrequest", "controlplane"}, Config: schedulerConfig})
	c.Apply(landscapeObjects)
	cp := c.Apply(`{apiVersion: %s, kind: ControlPlane, metadata: {name: shop, namespace: %s}, spec: {iam: {}}}`, controlPlanes.APIVersion, c.Namespace())
	cp = c.WaitField(cp, "status.phase", "Ready")
	request, cluster := one(t, c.List(clusterRequests, "")), one(t, c.List(clusters, ""))
	host.Stop()
	c.Wipe(cp, request, cluster)
	host.Start()

	c.Restore(false, cp)
	c.WaitCondition(cp, "Ready", "False", "Restoring", request.Ref().String())
	c.Restore(false, request)
	c.WaitCondition(request, "Ready", "False", "Restoring", cluster.Ref().String())
	c.Restore(false, cluster)
	c.WaitField(cp, "status.phase", "Ready")
}
