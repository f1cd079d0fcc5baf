package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/loader"
	"github.com/tenon/tenon/host/internal/policy"
)

// gcPercent is well under Go's default. The caches are mostly bytes, which cost little to mark.
const gcPercent = 33

const restoreWaitUsage = "how long the claim of a parent that has vanished stays, and a restored parent waits for its objects"

type runFlags struct {
	sources
	cluster
	host                 controller.Options
	only                 []string
	objects, leaderElect bool
	metrics, health      string
	logFormat            choice
	logLevel             slog.Level
}

func newRunCommand() *cobra.Command {
	f := runFlags{logFormat: choice{"text", []string{"text", "json"}}}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Reconcile a cluster",
		Long: `Install the plugins' CRDs and reconcile their parents until stopped.

Plugins, policies and the configuration are loaded again when their files
change. One that is broken is logged, and the last good one keeps serving.`,
		Example: `  # The installed plugins, on the current kubectl context
  tenon run --config config.yaml

  # Your own plugins and policies
  tenon run --plugins ./plugins --policies ./policies

  # One of several replicas, with a warm standby
  tenon run --leader-elect --namespace tenon-system --log-format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), cmd.ErrOrStderr()) },
	}
	f.sources.register(cmd)
	f.cluster.register(cmd, "`namespace` of the host's Leases and ConfigMap (default: the context's, or the Pod's)")
	flags := cmd.Flags()
	flags.StringSliceVar(&f.only, "only", nil, "run only the plugins of the folder with these `names`")
	flags.BoolVar(&f.objects, "plugin-objects", true, "also load the cluster's Plugin and Policy objects")
	flags.IntVar(&f.host.Workers, "workers", 8, "passes that each plugin runs at once")
	flags.StringVar(&f.host.Name, "name", "tenon", "prefix of the host's Leases and ConfigMap")
	flags.StringVar(&f.host.Shard, "shard", "", "take only parents whose label "+controller.ShardLabel+" has this `value` (default: those without it)")
	flags.BoolVar(&f.leaderElect, "leader-elect", false, "write for a plugin only while holding its Lease")
	flags.DurationVar(&f.host.LeaseDuration, "lease-duration", 15*time.Second, "how long a standby waits for a leader that is silent")
	flags.DurationVar(&f.host.Recheck, "recheck-interval", 30*time.Second, "how often policy is asked again about what it holds or denies")
	flags.DurationVar(&f.host.PolicyGrace, "policy-grace", policy.DefaultGrace, "how long a delete must still pass the former policies, and a file that has just been emptied is not taken up")
	flags.DurationVar(&f.host.RestoreWait, "restore-wait", engine.DefaultRestoreWait, restoreWaitUsage)
	flags.DurationVar(&f.host.MaxTokenAge, "max-token-age", 0, "renew ServiceAccount tokens at this age, if that is before 80% of their life")
	flags.StringVar(&f.metrics, "metrics-bind-address", "0", "`address` for /metrics, such as 127.0.0.1:8080; 0 is off")
	flags.StringVar(&f.health, "health-probe-bind-address", "0", "`address` for /healthz and /readyz; 0 is off")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "`level`: debug, info, warn or error")
	f.logFormat.register(cmd, "log-format", "", "format of the log")
	return cmd
}

func (f *runFlags) check() error {
	switch o := f.host; {
	case o.Workers < 1:
		return errors.New("--workers must be at least 1")
	case o.LeaseDuration < time.Second:
		return errors.New("--lease-duration must be at least 1s")
	case o.Recheck <= 0 || o.MaxTokenAge < 0:
		return errors.New("--recheck-interval and --max-token-age must be positive")
	case o.PolicyGrace < 0 || o.RestoreWait < 0:
		return errors.New("--policy-grace and --restore-wait may not be negative")
	case len(validation.IsDNS1123Label(o.Name)) > 0 || o.Shard != "" && len(validation.IsDNS1123Label(o.Shard)) > 0:
		return errors.New("--name and --shard take lower-case letters, digits and inner dashes")
	}
	return nil
}

func (f *runFlags) run(ctx context.Context, stderr io.Writer) error {
	if err := f.check(); err != nil {
		return exitError{2, err}
	}
	settings, namespace, err := f.connect()
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	log := f.logger(stderr)
	pluginDir, err := f.pluginDir()
	if err != nil && !f.objects {
		return err
	} else if err != nil {
		log.Warn(strings.Join(strings.Fields(err.Error()), " "))
	}
	options := f.host
	if options.Namespace, options.Log = namespace, log; !f.leaderElect {
		options.LeaseDuration = 0
	}
	host, err := controller.New(settings, options)
	if err != nil {
		return err
	}

	probes := http.NewServeMux()
	probes.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	probes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := host.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	scrapes := http.NewServeMux()
	scrapes.Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	if err := errors.Join(listen("--health-probe-bind-address", f.health, probes), listen("--metrics-bind-address", f.metrics, scrapes)); err != nil {
		return err
	}

	log.Info("starting", "version", version(), "server", settings.Host, "namespace", namespace)
	defer host.Stop()
	return loader.Run(ctx, host, loader.Options{
		PluginDir: pluginDir, PolicyDir: f.policies, ConfigFile: f.config, Only: f.only, Objects: f.objects, CacheDir: catalog.CacheDir(),
	})
}

func (f *runFlags) logger(stderr io.Writer) *slog.Logger {
	handler := func(level slog.Level) slog.Handler {
		if f.logFormat.value == "json" {
			return slog.NewJSONHandler(stderr, &slog.HandlerOptions{Level: level})
		}
		return slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level})
	}
	// The libraries' progress is not the host's.
	libraries := logr.FromSlogHandler(handler(max(f.logLevel, slog.LevelWarn)))
	klog.SetLogger(libraries)
	crlog.SetLogger(libraries)
	return slog.New(handler(f.logLevel))
}

// listen serves until the process ends, so that probes are answered while it drains.
func listen(flag, address string, handler http.Handler) error {
	if address == "0" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	go func() { _ = (&http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}).Serve(listener) }()
	return nil
}
