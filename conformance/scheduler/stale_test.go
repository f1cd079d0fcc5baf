package scheduler_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// noWait leaves only the confirmation between a wrong answer and a delete.
const noWait = "--restore-wait=0"

// exclusives grants five Exclusive requests.
func (l *landscape) exclusives() (requests, clusters []kube.Object) {
	l.t.Helper()
	for i := range 5 {
		request, cluster := l.granted(fmt.Sprint("own", i), "own")
		requests, clusters = append(requests, request), append(clusters, l.Get(cluster))
	}
	return requests, clusters
}

// stillDeletes shows that a host which has kept everything is not just stuck.
func (l *landscape) stillDeletes(request, cluster kube.Object) {
	l.t.Helper()
	l.Delete(request)
	l.WaitGone(request)
	l.WaitGone(cluster)
}

// refuseRequests answers 429 to each list and watch of ClusterRequests from now on.
func refuseRequests(t *testing.T, proxy *local.Proxy) {
	proxy.Before(func(r kube.Request) int {
		if r.Resource == "clusterrequests" && r.Name == "" {
			return http.StatusTooManyRequests
		}
		return 0
	})
	proxy.Refuse()
	harness.Check(t, proxy.Restore())
}

func waitLeader(t *testing.T, host *harness.Host) {
	harness.Eventually(t, func() error {
		if host.Metric("tenon_leader") != 1 {
			return errors.New("the host does not lead")
		}
		return nil
	})
}

func TestNewLeaderWithAStaleCacheDeletesNoCluster(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, *local.Proxy){
		"late watch":   func(_ *testing.T, proxy *local.Proxy) { proxy.Delay("clusterrequests") },
		"refused list": refuseRequests,
	} {
		t.Run(name, func(t *testing.T) {
			args := []string{noWait, "--leader-elect", "--lease-duration=4s", "--name", harness.Unique("pair")}
			l := newLandscape(t, args...)
			waitLeader(t, l.host)
			standby := l.start(args...)
			fault(t, standby.Proxy)
			requests, clusters := l.exclusives()

			l.host.Stop()
			waitLeader(t, standby)
			standby.WaitIdle()
			l.Unchanged(clusters...)

			standby.Proxy.Before(nil)
			standby.Proxy.Resume()
			l.stillDeletes(requests[0], clusters[0])
			l.Unchanged(clusters[1:]...)
		})
	}
}

func TestRestoringEtcdUnderARunningHostDeletesNoCluster(t *testing.T) {
	c, plane := harness.Alone(t)
	l, snapshot := landscapeOn(t, c, noWait), filepath.Join(t.TempDir(), "etcd")
	requests, clusters := l.exclusives()
	harness.Check(t, plane.Offline(harness.Context(t), func(data string) error { return os.CopyFS(snapshot, os.DirFS(data)) }))
	for i := range requests {
		l.stillDeletes(requests[i], clusters[i])
	}
	l.host.WaitIdle()
	latest := l.touch(kube.Namespace.Named("", l.ns))

	refuseRequests(t, l.host.Proxy)
	harness.Check(t, plane.Offline(harness.Context(t), func(data string) error {
		return errors.Join(os.RemoveAll(data), os.CopyFS(data, os.DirFS(snapshot)))
	}))
	// The host hears of the Clusters again once the revisions have passed those that it knows.
	for l.touch(kube.Namespace.Named("", l.ns)) <= latest {
		continue
	}
	passes := l.host.Metric("tenon_passes_total")
	for _, cluster := range clusters {
		l.touch(cluster)
	}
	harness.Eventually(t, func() error {
		if l.host.Metric("tenon_passes_total") < passes+5 {
			return errors.New("the host has not run the Clusters")
		}
		return nil
	})
	l.host.WaitIdle()
	l.Kept(clusters...)
}

// touch edits an object, and returns etcd's revision.
func (l *landscape) touch(o kube.Referent) int {
	revision, err := strconv.Atoi(l.Patch(o, `metadata: {annotations: {touched: %s}}`, harness.Unique("at")).GetResourceVersion())
	harness.Check(l.t, err)
	return revision
}

func TestVersionOfRequestsThatIsNoLongerServedDeletesNoCluster(t *testing.T) {
	l, crd := landscapeOn(t, harness.Own(t), noWait), kube.CRD.Named("", "clusterrequests.clusters.openmcp.cloud")
	requests, clusters := l.exclusives()
	for _, served := range [][]string{{"v1beta1"}, nil} {
		l.Serve(crd, "v1beta1", served...)
		for _, cluster := range clusters {
			l.touch(cluster)
			l.WaitEvent(cluster, "is not served as "+requestKind.APIVersion)
		}
		l.host.WaitIdle()
		l.Kept(clusters...)
	}
	l.Serve(crd, "v1beta1", "v1alpha1")
	l.stillDeletes(requests[0], clusters[0])
	l.Kept(clusters[1:]...)
}
