package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

const (
	namespace = "bench"
	clients   = 8
	mebibyte  = 1 << 20
	patience  = 10 * time.Minute
)

// rig is an empty cluster with no controllers, and the one program under test.
// That talks to the API server directly: a proxy would take its share of the cores.
type rig struct {
	*local.Cluster
	typed   *kubernetes.Clientset
	dir     string
	process *local.Process
}

// withRig runs a measurement on a fresh etcd and API server.
func withRig(ctx context.Context, measure func(context.Context, *rig) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	plane, err := local.StartControlPlane(ctx)
	if err != nil {
		return err
	}
	defer plane.Stop()
	r := &rig{dir: filepath.Join(plane.Dir, "controller")}
	if r.Cluster, err = plane.StartCluster(ctx, local.ClusterOptions{}); err != nil {
		return err
	}
	config := *r.Config
	config.ContentType = "" // protobuf, to keep the benchmark's own watches cheap
	if r.typed, err = kubernetes.NewForConfig(&config); err != nil {
		return err
	}
	if err := r.ApplyObject(ctx, kube.Namespace.Named("", namespace).New(nil)); err != nil {
		return err
	}
	defer r.stop()
	if err = measure(ctx, r); err != nil && r.process != nil {
		err = fmt.Errorf("%w\nthe controller's log ends:\n%s", err, local.Tail(r.process.Logs(), 10))
	}
	return err
}

func (r *rig) stop() {
	if r.process != nil {
		r.process.Stop()
	}
}

func (r *rig) startOperator() (err error) {
	cmd := exec.Command(local.Bin("bench", "operator"))
	cmd.Env = append(os.Environ(), "KUBECONFIG="+r.KubeconfigFile)
	r.process, err = local.StartProcess(cmd, r.dir+".log")
	return err
}

// newHost fills a host's folders.
func (r *rig) newHost(config string, plugins ...string) (*local.Host, error) {
	return local.NewHost(r.dir, r.Client, local.HostOptions{Plugins: plugins, Config: config, Namespace: namespace})
}

func (r *rig) start(ctx context.Context, host *local.Host) error {
	if err := host.Start(); err != nil {
		return err
	}
	r.process = host.Process
	return host.WaitReady(ctx)
}

func (r *rig) startHost(ctx context.Context, config string, plugins ...string) (*local.Host, error) {
	host, err := r.newHost(config, plugins...)
	if err != nil {
		return nil, err
	}
	return host, r.start(ctx, host)
}

// usage is what the controller has used: seconds of CPU, and MiB resident now and at most.
type usage struct{ cpu, resident, peak float64 }

func (r *rig) usage() (usage, error) {
	process, err := procfs.NewProc(r.process.PID())
	if err != nil {
		return usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := process.NewStatus()
	return usage{stat.CPUTime(), float64(status.VmRSS) / mebibyte, float64(status.VmHWM) / mebibyte}, err
}

// rest waits until the controller has used no CPU for half a second.
func (r *rig) rest(ctx context.Context) (last usage, err error) {
	since := time.Now()
	err = kube.Poll(ctx, func() error {
		now, err := r.usage()
		if now.cpu != last.cpu {
			since = time.Now()
		}
		if last = now; err == nil && time.Since(since) < 500*time.Millisecond {
			err = errors.New("the controller is busy")
		}
		return err
	})
	return last, err
}

// requests is the API server's count of the requests on the workload's kinds and on Events.
type requests struct{ writes, reads float64 }

func (r *rig) requests(ctx context.Context) (count requests, _ error) {
	page, err := r.typed.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	for _, resource := range []string{"widgets", "configmaps", "serviceaccounts", "deployments", "events"} {
		for _, verb := range strings.Fields("GET LIST POST PUT PATCH APPLY DELETE") {
			sum := local.Metrics(page).Sum("apiserver_request_total", `,resource="`+resource+`"`, `verb="`+verb+`"`)
			if verb == "GET" || verb == "LIST" {
				count.reads += sum
			} else {
				count.writes += sum
			}
		}
	}
	return count, err
}

// create posts n objects from several clients at once.
func (r *rig) create(ctx context.Context, path string, n int, object func(i int) string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(clients)
	for i := range n {
		group.Go(func() error {
			return r.typed.RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object(i))).Do(ctx).Error()
		})
	}
	return group.Wait()
}

// served waits until a collection can be listed.
func (r *rig) served(ctx context.Context, path string) error {
	return kube.Poll(ctx, func() error { return r.typed.RESTClient().Get().AbsPath(path).Do(ctx).Error() })
}

// emptied waits until a collection has no objects.
func (r *rig) emptied(ctx context.Context, path string) error {
	return kube.Poll(ctx, func() error {
		page, err := r.typed.RESTClient().Get().AbsPath(path).Param("limit", "1").DoRaw(ctx)
		if err == nil && gjson.GetBytes(page, "items.0").Exists() {
			err = errors.New(path + " is not empty")
		}
		return err
	})
}
