package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

const (
	probePath   = "/apis/bench.example.com/v1/namespaces/" + namespace + "/probes"
	requestPath = "/apis/clusters.openmcp.cloud/v1alpha1/namespaces/" + namespace + "/clusterrequests"
	clusterPath = "/apis/clusters.openmcp.cloud/v1alpha1/namespaces/" + namespace + "/clusters"
	schedulerAt = `scheduler: {scope: Namespaced, purposeMappings: {shared: {tenancyCount: 3, template: {spec: {profile: large, tenancy: Shared}}}}}`
)

func probePlugin() string { return local.Bin("bench", "probe.wasm") }

// repeat runs a measurement once for each run.
func repeat(ctx context.Context, measure func(context.Context, *rig) error) error {
	for range *runs {
		if err := withRig(ctx, measure); err != nil {
			return err
		}
	}
	return nil
}

func manyWidgets(ctx context.Context) error {
	few, many := figures{}, figures{}
	for range *runs {
		if err := steps(
			func() error { return runWidgets(ctx, tenon, 500, few) },
			func() error { return runWidgets(ctx, tenon, 5000, many) },
		); err != nil {
			return err
		}
	}
	heading("Per Widget", "of 500", "of 5,000")
	ratio("time", "ms", few.of("time")*1000/500, many.of("time")*1000/5000, 1.2)
	ratio("CPU", "ms", few.of("cpu")*1000/500, many.of("cpu")*1000/5000, 1.2)
	return nil
}

func manyRequests(ctx context.Context) error {
	took := figures{}
	for _, n := range []int{200, 2000} {
		if err := repeat(ctx, func(ctx context.Context, r *rig) error {
			host, err := r.startHost(ctx, schedulerAt, "scheduler")
			if err != nil {
				return err
			}
			made := 0
			place := func(n int) error {
				first := made
				made += n
				return steps(
					func() error {
						return r.create(ctx, requestPath, n, func(i int) string {
							return fmt.Sprintf(`{"apiVersion":"clusters.openmcp.cloud/v1alpha1","kind":"ClusterRequest","metadata":{"name":"r%d"},"spec":{"purpose":"shared"}}`, first+i)
						})
					},
					func() error { return reach(ctx, host, made, "tenon_parents", `state="ready"`) },
				)
			}
			if err := steps(func() error { return r.served(ctx, requestPath) }, func() error { return place(3) }); err != nil {
				return err
			}
			began := time.Now()
			if err := place(n); err != nil {
				return err
			}
			took.add(fmt.Sprint(n), time.Since(began).Seconds())
			began = time.Now()
			err = steps(
				func() error { return r.typed.RESTClient().Delete().AbsPath(requestPath).Do(ctx).Error() },
				func() error { return r.emptied(ctx, requestPath) },
				func() error { return r.emptied(ctx, clusterPath) },
			)
			took.add(fmt.Sprint("delete ", n), time.Since(began).Seconds())
			return err
		}); err != nil {
			return err
		}
	}
	heading("Scheduling", "200 requests", "2,000 requests")
	ratio("until all are granted", "s", took.of("200"), took.of("2000"), 15)
	ratio("until all are deleted, with their Clusters", "s", took.of("delete 200"), took.of("delete 2000"), 15)
	return nil
}

// reach waits until a metric of the host has a value.
func reach(ctx context.Context, host *local.Host, want int, metric string, labels ...string) error {
	return kube.Poll(ctx, func() error {
		metrics, err := host.Metrics(ctx)
		if got := metrics.Sum(metric, labels...); err == nil && got < float64(want) {
			err = fmt.Errorf("%s%v is %v, not %d", metric, labels, got, want)
		}
		return err
	})
}

func (r *rig) addProbes(ctx context.Context, n int, burn bool) error {
	if err := r.served(ctx, probePath); err != nil {
		return err
	}
	return r.create(ctx, probePath, n, func(i int) string {
		return fmt.Sprintf(`{"apiVersion":"bench.example.com/v1","kind":"Probe","metadata":{"name":"p%d"},"spec":{"burn":%t}}`, i, burn)
	})
}

// startProbing starts a host that has one parent, for which it watches Secrets.
func (r *rig) startProbing(ctx context.Context) (host *local.Host, _ error) {
	err := steps(
		func() (err error) { host, err = r.startHost(ctx, "", probePlugin()); return err },
		func() error { return r.addProbes(ctx, 1, false) },
		func() error { return reach(ctx, host, 1, "tenon_parents", `state="ready"`) },
	)
	return host, err
}

// resident notes the controller's memory once it rests.
func (r *rig) resident(ctx context.Context, into figures, name string) func() error {
	return func() error {
		now, err := r.rest(ctx)
		into.add(name, now.resident)
		return err
	}
}

func unrelatedSecrets(ctx context.Context) error {
	memory := figures{}
	if err := repeat(ctx, func(ctx context.Context, r *rig) error {
		host, err := r.startProbing(ctx)
		return steps(
			func() error { return err },
			r.resident(ctx, memory, "none"),
			func() error {
				return r.create(ctx, "/api/v1/namespaces/"+namespace+"/secrets", 10_000, func(i int) string {
					return fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s%d"},"stringData":{"value":%q}}`, i, strings.Repeat("x", 10_000))
				})
			},
			r.resident(ctx, memory, "watched"),
			func() error { r.stop(); return r.start(ctx, host) },
			func() error { return reach(ctx, host, 1, "tenon_parents", `state="ready"`) },
			r.resident(ctx, memory, "listed"),
		)
	}); err != nil {
		return err
	}
	heading("Memory, with Secrets of 10 KB", "none", "10,000")
	growth("made while the host runs", "MiB", memory.of("none"), memory.of("watched"), 20)
	growth("there when it starts", "MiB", memory.of("none"), memory.of("listed"), 20)
	return nil
}

func reloads(ctx context.Context) error {
	const settling, counted = 20, 200
	original, err := os.ReadFile(probePlugin())
	if err != nil {
		return err
	}
	memory := figures{}
	if err := withRig(ctx, func(ctx context.Context, r *rig) error {
		host, err := r.startProbing(ctx)
		file := filepath.Join(r.dir, "probe.wasm")
		for i := 1; i <= settling+counted && err == nil; i++ {
			version := fmt.Sprintf("1.0.0-%04d", i)
			err = steps(
				func() error {
					return os.WriteFile(file, bytes.ReplaceAll(original, []byte("1.0.0-0000"), []byte(version)), 0o600)
				},
				func() error { return host.AddPlugin(file) },
				func() error {
					return host.SetPolicy("edited.rego", fmt.Sprintf("package tenon.apply\ndeny contains \"no\" if input.object.metadata.name == %q", version))
				},
				func() error {
					return kube.Poll(ctx, func() error {
						if logs := host.Logs(); !strings.Contains(logs, "version="+version) || strings.Count(logs, "loaded the policies") <= i {
							return fmt.Errorf("reload %d is not done", i)
						}
						return nil
					})
				},
			)
			// The collector's rhythm moves a single reading by several MiB.
			if err == nil && i > settling/2 && i <= settling {
				err = r.resident(ctx, memory, "before")()
			} else if err == nil && i > counted+settling/2 {
				err = r.resident(ctx, memory, "after")()
			}
		}
		return err
	}); err != nil {
		return err
	}
	heading("Memory", "before", "after")
	ratio("200 plugin and policy reloads", "MiB", memory.of("before"), memory.of("after"), 1.1)
	return nil
}

func startup(ctx context.Context) error {
	shipped, err := filepath.Glob(local.Bin("plugins", "*.wasm"))
	if err != nil {
		return err
	}
	measured := figures{}
	timed := func(name string, do func() error) func() error {
		return func() error {
			began := time.Now()
			err := do()
			measured.add(name, time.Since(began).Seconds())
			return err
		}
	}
	if err := repeat(ctx, func(ctx context.Context, r *rig) error {
		host, err := r.startHost(ctx, schedulerAt, shipped...)
		render := func() error {
			cmd := exec.CommandContext(ctx, local.Bin("tenon"), "render", "--config", host.ConfigFile, "-f", "-")
			cmd.Stdin = strings.NewReader(`{apiVersion: clusters.openmcp.cloud/v1alpha1, kind: ClusterRequest, metadata: {name: a}, spec: {purpose: shared}}`)
			return cmd.Run()
		}
		return steps(
			func() error { return err },
			r.resident(ctx, figures{}, ""), // the API server takes in the CRDs
			func() error { r.stop(); return render() },
			timed("render", render),
			timed("ready", func() error { return r.start(ctx, host) }),
			r.resident(ctx, measured, "idle"),
		)
	}); err != nil {
		return err
	}
	heading(fmt.Sprintf("All %d shipped plugins", len(shipped)), "", "")
	limit("from start to ready", "s", "", measured.of("ready"), 2)
	limit("memory when idle", "MiB", "", measured.of("idle"), 250)
	limit("render of one request", "s", "", measured.of("render"), 0.5)
	return nil
}

func burner(ctx context.Context) error {
	const burning = 100
	delays := figures{}
	if err := repeat(ctx, func(ctx context.Context, r *rig) error {
		var w *workload
		edit := func(name string) func() error {
			return func() error {
				lag, err := w.edit(ctx)
				delays.add(name, lag.config)
				return err
			}
		}
		host, err := r.startHost(ctx, "", widgetPlugin(), probePlugin())
		return steps(
			func() error { return err },
			func() (err error) { w, err = newWorkload(ctx, r); return err },
			func() error { _, err := w.add(ctx, edits); return err },
			r.resident(ctx, figures{}, ""),
			edit("alone"),
			func() error { return r.addProbes(ctx, burning, true) },
			func() error { return reach(ctx, host, 1, "tenon_traps_total") },
			edit("beside"),
			func() error { return reach(ctx, host, 1, "tenon_queue_depth", `plugin="probe"`) }, // it burned throughout
		)
	}); err != nil {
		return err
	}
	heading("A plugin burns its fuel on 100 parents", "without", "with")
	ratio("from a Widget's edit to the child", "ms", delays.of("alone"), delays.of("beside"), 2)
	return nil
}
