package contract_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/standin"
)

// run is a subject on a cluster, with a host of its own.
type run struct {
	subject
	*harness.Cluster
	t               *testing.T
	host            *harness.Host
	namespace       string
	parents, inputs []kube.Object

	mu sync.Mutex
	// made holds each object that the host has created, as it last applied it.
	made map[kube.Ref]kube.Object
}

func newRun(t *testing.T, s subject) *run {
	r := &run{subject: s, t: t, made: map[kube.Ref]kube.Object{}}
	r.readSample()
	options := harness.HostOptions{
		Plugins: []string{s.plugin}, Args: []string{"--plugin-objects=false", "--log-format=json", "--log-level=debug", "--recheck-interval=1s"},
	}
	if s.config != "" {
		options.Config = read(t, s.config)
	}
	r.Cluster = harness.Shared(t)
	r.host = r.NewHost(options)
	r.host.Proxy.After(r.note)
	r.namespace = r.Namespace()
	if r.External() {
		r.patience = harness.Timeout // real controllers take their time
	} else {
		r.startStandIns()
	}
	return r
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	harness.Check(t, err)
	return string(text)
}

func (r *run) readSample() {
	objects, err := kube.Parse(read(r.t, r.sample))
	if err != nil {
		r.t.Fatalf("%s: %v", r.sample, err)
	}
	kinds := harness.ParentKinds(r.t, r.plugin)
	for _, o := range objects {
		if slices.Contains(kinds, kube.Kind{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()}) {
			r.parents = append(r.parents, o)
		} else {
			r.inputs = append(r.inputs, o)
		}
	}
	if len(r.parents) == 0 {
		r.t.Fatalf("%s has nothing that the plugin reconciles, such as a %s in %s", r.sample, kinds[0].Kind, kinds[0].APIVersion)
	}
}

// startStandIns plays the controllers of the groups that the plugin has grants for.
func (r *run) startStandIns() {
	for _, grant := range harness.Manifest(r.t, r.plugin).Get("grants").Array() {
		switch grant.Get("group").Str {
		case "apps", "batch", "*":
			r.StandIn(standin.Workloads())
		case "source.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io":
			r.StandIn(standin.Flux())
		case "cert-manager.io":
			r.StandIn(standin.CertManager())
		}
	}
}

// note records an apply. The host's own records are none of the plugin's objects.
func (r *run) note(request kube.Request) {
	record := request.Namespace == r.host.Namespace && strings.HasSuffix(request.Name, "-plugins")
	if record || request.Method != http.MethodPatch || request.Subresource != "" || request.Status >= http.StatusMultipleChoices {
		return
	}
	objects, err := kube.Parse(string(request.Body))
	if err != nil || len(objects) != 1 || objects[0].GetAnnotations()["tenon.dev/defined-by"] != "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o := objects[0]
	// A child that is a parent too gets further applies, with no mark.
	if _, known := r.made[o.Ref()]; request.Status == http.StatusCreated || known && isMarked(o) {
		r.made[o.Ref()] = o
	}
}

func isMarked(o kube.Object) bool { return len(marks(o)) > 0 }

// marks lists the annotations by which parents claim an object.
func marks(o kube.Object) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.GetAnnotations())), func(key string) bool {
		return key != "tenon.dev/owner" && !strings.HasPrefix(key, "tenon.dev/share.")
	})
}

// children lists what the host has created, as it applied them.
func (r *run) children() []kube.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.made), func(a, b kube.Object) int { return strings.Compare(a.Ref().String(), b.Ref().String()) })
}

// start runs the host and applies the sample, parents last.
func (r *run) start() {
	for _, o := range slices.Concat(r.inputs, r.parents) {
		if o.GetKind() == kube.CRD.Kind {
			r.Apply(o.String())
		}
	}
	r.host.Start()
	for _, objects := range [][]kube.Object{r.inputs, r.parents} {
		for i, o := range objects {
			objects[i] = r.create(o)
		}
	}
}

// create applies an object with its status, in the run's namespace unless it names another.
func (r *run) create(o kube.Object) kube.Object {
	if o.GetNamespace() == "" {
		harness.Eventually(r.t, func() error {
			namespaced, err := r.Client.Raw.IsObjectNamespaced(o.Unstructured)
			if namespaced {
				o.SetNamespace(r.namespace)
			} else if meta.IsNoMatchError(err) {
				return fmt.Errorf("add the CRD of %s to the sample: %w", o.GetKind(), err)
			}
			return err
		})
	} else if namespace := kube.Namespace.Named("", o.GetNamespace()); !r.Exists(namespace) {
		r.Apply(namespace.New(nil).String())
	}
	o.SetUID("")
	o.SetResourceVersion("")
	o.SetManagedFields(nil)
	stored := r.Apply(o.String())
	if status := o.Object["status"]; status != nil && o.GetKind() != kube.CRD.Kind {
		// Without the subresource, the status went in with the rest.
		if _, err := r.Client.PatchStatus(harness.Context(r.t), stored, map[string]any{"status": status}); !apierrors.IsNotFound(err) {
			harness.Check(r.t, err)
		}
	}
	return stored
}

// until waits for check to pass. It gives up when the host has written nothing
// for the subject's patience, and after harness.Timeout in any case.
func (r *run) until(check func() error) (err error) {
	writes, since := -1.0, time.Now()
	if timedOut := kube.Poll(harness.Context(r.t), func() error {
		// A first pass may be waiting for the plugin to compile.
		starting := r.host.Metric("tenon_queue_depth") > 0 && r.host.Metric("tenon_passes_total") == 0
		if now := r.host.Metric("tenon_writes_total"); now != writes || starting {
			writes, since = now, time.Now()
		}
		if err = check(); time.Since(since) > r.patience {
			return nil
		}
		return err
	}); timedOut != nil {
		return timedOut
	}
	return err
}

// problem is what the host has logged of a parent that is not ready.
type problem struct{ Parent, Reason, Message string }

func (p problem) Error() string { return p.Parent + ": " + p.Reason + ": " + p.Message }

func (r *run) problems() (problems []problem) {
	for line := range strings.Lines(r.host.Logs()) {
		var p problem
		if json.Unmarshal([]byte(line), &p) == nil && p.Parent != "" && p.Message != "" {
			problems = append(problems, p)
		}
	}
	return problems
}

// explain adds the last that the host said of each parent, or of a plugin that it could not load.
func (r *run) explain(err error) error {
	if err == nil {
		return nil
	}
	last := map[string]problem{}
	for _, p := range r.problems() {
		last[p.Parent] = p
	}
	for _, parent := range slices.Sorted(maps.Keys(last)) {
		err = errors.Join(err, fmt.Errorf("last reported for %w", last[parent]))
	}
	for line := range strings.Lines(r.host.Logs()) {
		if entry := gjson.Parse(line); entry.Get("level").Str == "ERROR" {
			err = errors.Join(err, fmt.Errorf("the host logged: %s: %s", entry.Get("msg"), entry.Get("error")))
		}
	}
	return err
}
