// Package scheduler_test runs the scheduler plugin on a real API server.
package scheduler_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	requestKind = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "ClusterRequest"}
	clusterKind = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "Cluster"}
)

const claimPrefix = "request.clusters.openmcp.cloud/"

// landscape is a host that schedules the requests of one namespace.
type landscape struct {
	*harness.Cluster
	t    *testing.T
	host *harness.Host
	ns   string
}

func newLandscape(t *testing.T, args ...string) *landscape {
	return landscapeOn(t, harness.Shared(t), args...)
}

func landscapeOn(t *testing.T, c *harness.Cluster, args ...string) *landscape {
	l := &landscape{Cluster: c, t: t, ns: c.Namespace()}
	l.host = l.start(args...)
	return l
}

func (l *landscape) start(args ...string) *harness.Host {
	return l.StartHost(harness.HostOptions{Plugins: []string{"scheduler"}, Config: l.config(3), Args: args})
}

func (l *landscape) config(tenancyCount int) string {
	return fmt.Sprintf(`
scheduler:
  scope: Namespaced
  selectors: {requests: {matchLabels: {test: %s}}, clusters: {matchLabels: {test: %[1]s}}}
  purposeMappings:
    shared: {tenancyCount: %d, template: {metadata: {labels: {test: %[1]s}}, spec: {profile: large, tenancy: Shared}}}
    own: {template: {metadata: {labels: {test: %[1]s}}, spec: {profile: small, tenancy: Exclusive}}}
`, l.ns, tenancyCount)
}

func (l *landscape) requestText(name, purpose string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: ClusterRequest, metadata: {namespace: %s, name: %s, labels: {test: %[2]s}}, spec: {purpose: %[4]s}}`,
		requestKind.APIVersion, l.ns, name, purpose)
}

// granted makes a request and returns it with its Cluster.
func (l *landscape) granted(name, purpose string) (kube.Object, kube.Ref) {
	l.t.Helper()
	request := l.WaitField(l.Apply(l.requestText(name, purpose)), "status.phase", "Granted")
	return request, clusterKind.Named(l.ns, request.Text("status.cluster.name"))
}

func (l *landscape) inParallel(n int, do func(name string) error) {
	l.t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return do(fmt.Sprint("r", i)) })
	}
	harness.Check(l.t, group.Wait())
}

// killAfter kills the host once the server has taken n more writes to Clusters, before the host learns of the last.
func (l *landscape) killAfter(n int64) (killed <-chan struct{}) {
	var writes atomic.Int64
	done, process := make(chan struct{}), l.host.Process
	l.host.Proxy.After(func(r kube.Request) {
		if r.IsWrite() && r.Resource == "clusters" && writes.Add(1) == n {
			process.Kill()
			close(done)
		}
	})
	return done
}

func (l *landscape) await(event <-chan struct{}) {
	l.t.Helper()
	select {
	case <-event:
	case <-harness.Context(l.t).Done():
		l.t.Fatal("the host did not make that many writes")
	}
}

func TestRacingRequestsFillClustersExactlyThroughAKill(t *testing.T) {
	const requests, wantClusters = 200, 67
	l, ctx := newLandscape(t), harness.Context(t)
	killed := l.killAfter(requests / 2)
	l.inParallel(requests, func(name string) error {
		_, err := l.Client.Apply(ctx, l.requestText(name, "shared"))
		return err
	})
	l.await(killed)
	l.host.Start()

	tenants := map[string][]string{}
	harness.Eventually(t, func() error {
		clear(tenants)
		for _, request := range l.List(requestKind, l.ns) {
			if phase := request.Text("status.phase"); phase != "Granted" {
				return fmt.Errorf("%s is %q", request.Ref(), phase)
			}
			name := request.Text("status.cluster.name")
			tenants[name] = append(tenants[name], claimPrefix+string(request.GetUID()))
		}
		return nil
	})
	l.host.NoWrites(l.host.Restart)
	clusters := l.List(clusterKind, l.ns)
	if len(clusters) != wantClusters || len(tenants) != wantClusters {
		t.Errorf("want %d Clusters, got %d, and the requests name %d", wantClusters, len(clusters), len(tenants))
	}
	for _, cluster := range clusters {
		claims, want := cluster.GetFinalizers(), tenants[cluster.GetName()]
		if len(claims) > 3 || len(claims) != len(want) {
			t.Errorf("%s has the claims %v, and is named by %v", cluster.Ref(), claims, want)
		}
		for _, claim := range want {
			if !strings.Contains(cluster.Text("metadata.finalizers"), claim) {
				t.Errorf("%s lacks the claim %s", cluster.Ref(), claim)
			}
		}
	}

	killed = l.killAfter(requests / 2)
	l.inParallel(requests, func(name string) error { return l.Client.Delete(harness.Context(t), requestKind.Named(l.ns, name)) })
	l.await(killed)
	l.host.Start()
	harness.Eventually(t, func() error {
		if left := append(l.List(requestKind, l.ns), l.List(clusterKind, l.ns)...); len(left) > 0 {
			return fmt.Errorf("%d objects are left, such as %s", len(left), left[0])
		}
		return nil
	})
}

func TestEditedPolicyChangesTheNextPlacement(t *testing.T) {
	l := newLandscape(t)
	_, first := l.granted("first", "shared")
	if _, second := l.granted("second", "shared"); second != first {
		t.Fatalf("without a policy, want %s shared, got %s", first, second)
	}

	l.setPolicy("alone.rego", `package tenon.schedule
deny contains "it has tenants" if input.holders > 0`)
	if _, third := l.granted("third", "shared"); third == first {
		t.Errorf("the policy did not keep the request off %s", first)
	}
	l.WaitField(requestKind.Named(l.ns, "second"), "status.cluster.name", first.Name)

	// An audit finds the two that were placed before the rule.
	audit, _ := exec.CommandContext(harness.Context(t), local.Bin("tenon"), "plan", "--audit", "--kubeconfig", l.KubeconfigFile(),
		"--plugins", l.host.PluginDir, "--policies", l.host.PolicyDir, "--config", l.host.ConfigFile).CombinedOutput()
	if strings.Count(string(audit), "deny "+first.String()) != 2 || !strings.Contains(string(audit), "0 held, 2 denied") {
		t.Errorf("want two standing violations on %s, got:\n%s", first, audit)
	}

	l.setPolicy("alone.rego", `package tenon.schedule
deny contains "no room today" if true`)
	refused := l.Apply(l.requestText("refused", "shared"))
	l.WaitCondition(refused, "Ready", "False", "no room today", "alone.rego:2")
	l.WaitField(refused, "status.phase", "Pending")
	l.WaitEvent(refused, "no room today")
	l.host.RemovePolicy("alone.rego")
	l.WaitField(refused, "status.phase", "Granted")
}

// setPolicy waits until the host has the policy.
func (l *landscape) setPolicy(name, text string) {
	l.t.Helper()
	loads := func() int { return strings.Count(l.host.Logs(), "loaded the policies") }
	before := loads()
	l.host.SetPolicy(name, text)
	harness.Eventually(l.t, func() error {
		if loads() == before {
			return fmt.Errorf("%s is not loaded", name)
		}
		return nil
	})
}

func TestEditedPolicyLiftsAHeldDeletion(t *testing.T) {
	l := newLandscape(t, "--policy-grace=1s")
	request, cluster := l.granted("held", "own")
	l.setPolicy("freeze.rego", `package tenon.cleanup
hold contains "change freeze" if input.object.kind == "Cluster"`)
	l.Delete(request)
	l.WaitCondition(request, "Ready", "False", "Held", "change freeze")
	l.WaitEvent(request, "change freeze")
	if held := l.Get(cluster); held.Deleting() || len(held.GetFinalizers()) != 1 {
		t.Fatalf("a hold must leave the Cluster whole: %s", held)
	}
	l.host.SetPolicy("freeze.rego", "package tenon.cleanup")
	l.WaitGone(request)
	l.WaitGone(cluster)
}

func TestExamplePolicyCapsNewClustersUntilOneIsGone(t *testing.T) {
	l := newLandscape(t)
	example, err := os.ReadFile(filepath.Join(local.Root(), "policies", "examples", "cluster_cap.rego"))
	harness.Check(t, err)
	l.setPolicy("cap.rego", strings.NewReplacer("cluster_cap := 10", "cluster_cap := 1", `"Cluster", ""`, `"Cluster", "`+l.ns+`"`).Replace(string(example)))
	first, _ := l.granted("first", "own")
	second := l.Apply(l.requestText("second", "own"))
	l.WaitCondition(second, "Ready", "False", "cap of 1")
	l.Delete(first)
	l.WaitField(second, "status.phase", "Granted")
}

func TestEditedConfigurationTakesEffectAndABrokenOneDoesNot(t *testing.T) {
	l := newLandscape(t)
	_, first := l.granted("first", "shared")
	unmapped := l.Apply(l.requestText("unmapped", "later"))
	l.WaitCondition(unmapped, "Ready", "False", "ConfigurationProblem", "later")

	l.host.SetConfig(l.config(1) + "    later: {template: {metadata: {labels: {test: " + l.ns + "}}, spec: {profile: small, tenancy: Exclusive}}}\n")
	l.WaitField(unmapped, "status.phase", "Granted")
	l.host.SetConfig(l.config(-1))
	l.host.WaitLog("purposeMappings.shared.tenancyCount")
	if _, second := l.granted("second", "shared"); second == first {
		t.Errorf("the last good configuration allows one tenant, and %s has two", first)
	}
}

func TestRequestWaitsForTheDeletionOfItsCluster(t *testing.T) {
	l := newLandscape(t)
	request, cluster := l.granted("waits", "own")
	l.Apply(`{apiVersion: %s, kind: Cluster, metadata: {namespace: %s, name: %s, finalizers: [example.com/provider]}}`, cluster.APIVersion, l.ns, cluster.Name)
	l.Delete(request)
	l.WaitCondition(request, "Ready", "False", "Deleting", "example.com/provider")
	l.Patch(cluster, `metadata: {finalizers: null}`)
	l.WaitGone(request)
}

func TestLostClaimAndLostClusterComeBack(t *testing.T) {
	l := newLandscape(t, "--restore-wait=2s")
	a, cluster := l.granted("a", "shared")
	l.granted("b", "shared")
	l.Patch(cluster, `metadata: {finalizers: null}`)
	before := l.WaitField(cluster, "metadata.finalizers.#", 2)

	l.host.Stop()
	l.Patch(cluster, `metadata: {finalizers: null}`)
	l.Delete(cluster)
	l.host.Start()
	if after := l.WaitField(cluster, "metadata.finalizers.#", 2); after.GetUID() == before.GetUID() {
		t.Fatal("the Cluster was not made again")
	}

	// A request that is removed by force leaves a claim, which is swept after the wait.
	l.host.Stop()
	l.Patch(a, `metadata: {finalizers: null}`)
	l.Delete(a)
	l.host.Start()
	l.WaitEvent(cluster, "since its parent may yet be restored")
	l.WaitField(cluster, "metadata.finalizers.#", 1)
}
