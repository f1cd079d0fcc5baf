package scheduler_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// disaster grants nine requests on five Clusters, saves them, and loses them all. It leaves the host stopped.
func (l *landscape) disaster() (requests, clusters []kube.Object) {
	l.t.Helper()
	// In an order that placing them anew, by name, would not repeat.
	for _, name := range []string{"s0", "s2", "s4", "s5", "s3", "s1"} {
		l.granted(name, "shared")
	}
	for _, name := range []string{"x0", "x1", "x2"} {
		l.granted(name, "own")
	}
	l.host.WaitIdle()
	l.host.Stop()
	requests, clusters = l.List(requestKind, l.ns), l.List(clusterKind, l.ns)
	l.Wipe(slices.Concat(requests, clusters)...)
	return requests, clusters
}

// waitRestored waits until each request has the Cluster that it had, and the Clusters have no other claims.
func (l *landscape) waitRestored(requests []kube.Object) {
	l.t.Helper()
	claims := map[string][]string{}
	for _, saved := range requests {
		now, want := l.WaitCondition(saved, "Ready", "True"), saved.Text("status.cluster.name")
		if got := now.Text("status.cluster.name"); got != want {
			l.t.Fatalf("%s has moved from %s to %s", saved.Ref(), want, got)
		}
		claims[want] = append(claims[want], claimPrefix+string(now.GetUID()))
	}
	for name, want := range claims {
		l.Wait(clusterKind.Named(l.ns, name), func(cluster kube.Object) error {
			if got := cluster.GetFinalizers(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				return fmt.Errorf("want the claims %v", want)
			}
			return nil
		})
	}
}

// This follows "Back up and restore" in docs/runbooks.md.
func TestRestoreKeepsEveryClusterAndPlacement(t *testing.T) {
	for _, host := range []string{"running", "stopped"} {
		for _, first := range []string{"requests", "Clusters"} {
			for _, status := range []string{"with", "without"} {
				if host == "stopped" && first == "requests" {
					continue // a host that starts later sees no order
				}
				t.Run(fmt.Sprintf("host %s, %s first, %s status", host, first, status), func(t *testing.T) {
					l := newLandscape(t)
					requests, clusters := l.disaster()
					steps := [][]kube.Object{requests, clusters}
					if first == "Clusters" {
						slices.Reverse(steps)
					}
					if host == "running" {
						l.host.Start()
					}
					for _, step := range steps {
						if l.Restore(status == "with", step...); host == "running" {
							l.host.WaitIdle()
						}
					}
					if host == "stopped" {
						l.host.Start()
					}

					l.waitRestored(requests)
					l.host.NoWrites(l.host.Restart)
					if now := l.List(clusterKind, l.ns); len(now) != len(clusters) || slices.ContainsFunc(now, madeByTenon) {
						t.Errorf("want the %d restored Clusters, got %v", len(clusters), now)
					}
					last := requests[len(requests)-1]
					l.stillDeletes(last, l.Get(clusterKind.Named(l.ns, last.Text("status.cluster.name"))))
				})
			}
		}
	}
}

func madeByTenon(cluster kube.Object) bool {
	return cluster.Deleting() || !cluster.Field(`metadata.managedFields.#(manager=="restore")`).Exists()
}

// This follows the runbook's last step, for a backup that lacks a Cluster and a request.
func TestIncompleteRestoreWaitsAndSaysWhatFor(t *testing.T) {
	l := newLandscape(t)
	requests, clusters := l.disaster()
	noCluster, noRequest := requests[7], requests[8]
	lost, deserted := clusterKind.Named(l.ns, noCluster.Text("status.cluster.name")), clusterKind.Named(l.ns, noRequest.Text("status.cluster.name"))
	l.Restore(false, slices.DeleteFunc(clusters, func(o kube.Object) bool { return o.Ref() == lost })...)
	l.Restore(false, requests[:8]...)
	l.host.Start()

	l.waitRestored(requests[:7])
	waiting := l.WaitCondition(noCluster, "Ready", "False", "Restoring", lost.String(), "tenon.dev/restored")
	l.WaitEvent(deserted, "may yet be restored; after that it is deleted")
	if out := l.tenon("explain", "-n", l.ns, "clusters/"+deserted.Name); !strings.Contains(out, "Vanished") {
		t.Errorf("explain does not tell of the wait:\n%s", out)
	}
	if l.Exists(lost) || l.Get(deserted).Deleting() {
		t.Fatal("the host did not wait")
	}
	l.Patch(waiting, `metadata: {annotations: {tenon.dev/restored: %s}}`, waiting.GetUID())
	l.waitRestored(requests[:8])

	l.host.Stop()
	l.start("--restore-wait=1s")
	l.WaitGone(deserted)
}

func TestOrphaningDeleteLeavesTheClusterAndItsOtherTenants(t *testing.T) {
	l, orphan := newLandscape(t, noWait), client.PropagationPolicy(metav1.DeletePropagationOrphan)
	alone, own := l.granted("alone", "own")
	first, shared := l.granted("first", "shared")
	second, _ := l.granted("second", "shared")
	before := []kube.Object{l.Get(own), l.Get(shared)}

	for _, request := range []kube.Object{alone, first} {
		l.Delete(request, orphan)
		l.WaitGone(request)
	}
	// The last tenant that goes the ordinary way does not delete what another has left.
	l.Delete(second)
	l.WaitGone(second)
	l.host.WaitIdle()
	l.Kept(before...)
	if left := l.Get(own); len(left.GetFinalizers()) > 0 || strings.Contains(left.Text("metadata.annotations"), "tenon.dev") {
		t.Errorf("want no trace of the request: %s", left)
	}
}

func TestOrphanedClusterCanBeAdoptedAgain(t *testing.T) {
	l := newLandscape(t, noWait)
	alone, own := l.granted("alone", "own")
	tenant, shared := l.granted("tenant", "shared")
	before := []kube.Object{l.Get(own), l.Get(shared)}
	for _, request := range []kube.Object{alone, tenant} {
		l.Delete(request, client.PropagationPolicy(metav1.DeletePropagationOrphan))
		l.WaitGone(request)
	}

	again := l.WaitCondition(l.Apply(l.requestText("alone", "own")), "Ready", "False", "ClusterConflict")
	l.WaitField(l.Patch(again, `metadata: {annotations: {tenon.dev/adopt: "true"}}`), "status.cluster.name", own.Name)
	l.WaitField(own, "metadata.finalizers.0", claimPrefix+again.GetUID())
	l.Kept(before...)
}

func TestReleaseKeepsATerminatingClusterThatHasTenants(t *testing.T) {
	l := newLandscape(t)
	a, cluster := l.granted("a", "shared")
	l.granted("b", "shared")
	l.Delete(cluster)
	l.host.Stop()
	for range 2 {
		l.tenon("release", "--all", "-n", l.ns)
		if claims := l.Get(cluster).GetFinalizers(); len(claims) != 2 {
			t.Fatalf("want both claims, got %v", claims)
		}
	}
	if left := l.Get(a).GetFinalizers(); len(left) > 0 {
		t.Errorf("the request keeps the finalizers %v", left)
	}
}

func (l *landscape) tenon(args ...string) string {
	l.t.Helper()
	out, err := exec.CommandContext(harness.Context(l.t), l.host.Binary, append(args, "--kubeconfig", l.KubeconfigFile())...).CombinedOutput()
	if err != nil {
		l.t.Fatalf("tenon %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestRequestsAppliedAnewFindTheirRestoredClustersByTheMarks(t *testing.T) {
	l := newLandscape(t, noWait)
	requests, clusters := l.disaster()
	l.Restore(false, clusters...)
	for _, request := range requests {
		l.Apply(l.requestText(request.GetName(), request.Text("spec.purpose")))
	}
	l.host.Start()
	l.waitRestored(requests)
	if now := l.List(clusterKind, l.ns); len(now) != len(clusters) || slices.ContainsFunc(now, madeByTenon) {
		t.Errorf("want the %d restored Clusters, got %v", len(clusters), now)
	}
}
