package controller

import (
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/target"
)

var (
	register = promauto.With(crmetrics.Registry)

	passes      = counter("tenon_passes_total", "Passes, by outcome.", "outcome")
	fuel        = counter("tenon_fuel_total", "Fuel that the plugin's code has used.")
	traps       = counter("tenon_traps_total", "Calls in which the plugin's code crashed, ran out of a limit or returned no valid result.")
	decisions   = counter("tenon_decisions_total", "Verdicts of policy.", "point", "verdict")
	writes      = counter("tenon_writes_total", "Write requests sent.", "verb")
	depth       = gauge("tenon_queue_depth", "Passes that are queued or running.")
	parents     = gauge("tenon_parents", "Parents, by the outcome of their last pass.", "state")
	leader      = gauge("tenon_leader", "1 while this host writes for the plugin.")
	loadErrors  = gauge("tenon_load_errors", "1 while a file, object or CRD is refused.", "source")
	passSeconds = register.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tenon_pass_seconds", Help: "Duration of a pass, with its requests.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"plugin"})
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return register.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"plugin"}, labels...))
}

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return register.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"plugin"}, labels...))
}

func registerWorld(world *target.World) {
	register.NewGaugeFunc(prometheus.GaugeOpts{Name: "tenon_connections", Help: "Open connections to clusters and workspaces."}, func() float64 {
		connections, _ := world.Watches()
		return float64(connections)
	})
	register.NewGaugeFunc(prometheus.GaugeOpts{Name: "tenon_watches", Help: "Kinds that are watched, on all connections."}, func() float64 {
		_, watches := world.Watches()
		return float64(watches)
	})
}

// metrics are one plugin's.
type metrics struct {
	passes, decisions, writes *prometheus.CounterVec
	parents                   *prometheus.GaugeVec
	fuel, traps               prometheus.Counter
	depth, leader             prometheus.Gauge
	seconds                   prometheus.Observer
}

func metricsFor(name string) *metrics {
	plugin := prometheus.Labels{"plugin": name}
	return &metrics{
		passes: passes.MustCurryWith(plugin), decisions: decisions.MustCurryWith(plugin), writes: writes.MustCurryWith(plugin),
		parents: parents.MustCurryWith(plugin), fuel: fuel.With(plugin), traps: traps.With(plugin),
		depth: depth.With(plugin), leader: leader.With(plugin), seconds: passSeconds.With(plugin),
	}
}

func (m *metrics) record(outcome engine.Outcome, took time.Duration) {
	m.passes.WithLabelValues(string(outcome.State)).Inc()
	m.seconds.Observe(took.Seconds())
	m.fuel.Add(float64(outcome.Fuel))
	if outcome.Trapped {
		m.traps.Inc()
	}
	for decision, count := range outcome.Decisions {
		m.decisions.WithLabelValues(decision.Point, decision.Verdict).Add(float64(count))
	}
}

func (m *metrics) moved(from, to engine.State) {
	if from != to && from != "" {
		m.parents.WithLabelValues(string(from)).Dec()
	}
	if from != to && to != "" {
		m.parents.WithLabelValues(string(to)).Inc()
	}
}

func (m *metrics) leads(leading bool) {
	if leading {
		m.leader.Set(1)
	} else {
		m.leader.Set(0)
	}
}

// reported holds the last message of each source that is failing.
var reported sync.Map

// Report logs once why something did not load, and shows it in tenon_load_errors until err is nil.
func Report(log *slog.Logger, plugin, source string, err error) {
	key := [2]string{plugin, source}
	if err == nil {
		if _, failed := reported.LoadAndDelete(key); failed {
			loadErrors.DeleteLabelValues(plugin, source)
		}
		return
	}
	loadErrors.WithLabelValues(plugin, source).Set(1)
	if before, _ := reported.Swap(key, err.Error()); before != err.Error() {
		log.Error("not loaded; the last good one, if any, keeps serving", "source", source, "error", err)
	}
}
