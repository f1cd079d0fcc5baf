package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// HostOptions configure NewHost.
type HostOptions struct {
	// Plugins are names of shipped plugins, or paths that end in .wasm.
	Plugins []string
	// Policies maps file names to their text.
	Policies map[string]string
	// Config is the text of the configuration file.
	Config string
	// Namespace is the host's own. The default is tenon-system.
	Namespace string
	// Args are further flags, and Env further KEY=value pairs.
	Args, Env []string
}

// Host is `tenon run` with folders of its own. Process is that of the latest Start.
type Host struct {
	*Process
	PluginDir, PolicyDir, ConfigFile, KubeconfigFile string
	Namespace, MetricsAddress, HealthAddress         string
	// Binary is what the next Start runs. TENON_TEST_HOST_BINARY names another build of tenon to begin with.
	Binary string

	dir       string
	args, env []string
}

// NewHost fills the empty folder dir for a host that acts as client. It does not start it.
func NewHost(dir string, client *kube.Client, options HostOptions) (*Host, error) {
	h := &Host{
		PluginDir: filepath.Join(dir, "plugins"), PolicyDir: filepath.Join(dir, "policies"),
		ConfigFile: filepath.Join(dir, "config", "config.yaml"), KubeconfigFile: filepath.Join(dir, "kubeconfig"),
		Namespace: cmp.Or(options.Namespace, "tenon-system"),
		Binary:    cmp.Or(os.Getenv("TENON_TEST_HOST_BINARY"), Bin("tenon")),
		dir:       dir, args: options.Args, env: options.Env,
	}
	errs := make([]error, 2)
	h.MetricsAddress, errs[0] = FreeAddress()
	h.HealthAddress, errs[1] = FreeAddress()
	for _, folder := range []string{h.PluginDir, h.PolicyDir, filepath.Dir(h.ConfigFile)} {
		errs = append(errs, os.MkdirAll(folder, 0o700))
	}
	errs = append(errs, client.WriteKubeconfig(h.KubeconfigFile), h.SetConfig(cmp.Or(options.Config, "{}\n")))
	for _, plugin := range options.Plugins {
		errs = append(errs, h.AddPlugin(plugin))
	}
	for name, text := range options.Policies {
		errs = append(errs, h.SetPolicy(name, text))
	}
	return h, errors.Join(errs...)
}

// AddPlugin copies a shipped plugin, or a .wasm file, into the host's folder.
// TENON_TEST_PLUGINS names a folder with other builds of the shipped ones.
func (h *Host) AddPlugin(plugin string) error {
	if !strings.HasSuffix(plugin, ".wasm") {
		plugin = filepath.Join(cmp.Or(os.Getenv("TENON_TEST_PLUGINS"), Bin("plugins")), plugin+".wasm")
	}
	data, err := os.ReadFile(plugin)
	if err != nil {
		return err
	}
	return h.replace(filepath.Join(h.PluginDir, filepath.Base(plugin)), data)
}

// SetPolicy adds or replaces a file in the host's policy folder.
func (h *Host) SetPolicy(name, text string) error {
	return h.replace(filepath.Join(h.PolicyDir, name), []byte(text))
}

// SetConfig replaces the configuration file.
func (h *Host) SetConfig(text string) error { return h.replace(h.ConfigFile, []byte(text)) }

// replace writes a file in one step, so that the host never sees half of it.
func (h *Host) replace(file string, data []byte) error {
	staged := filepath.Join(h.dir, "staged-"+filepath.Base(file))
	if err := os.WriteFile(staged, data, 0o600); err != nil {
		return err
	}
	return os.Rename(staged, file)
}

// Start runs the host, also after Stop or Kill. It does not wait for it to be ready.
func (h *Host) Start() error {
	cmd := exec.Command(h.Binary, append([]string{
		"run", "--kubeconfig", h.KubeconfigFile, "--namespace", h.Namespace,
		"--name", fmt.Sprintf("tenon-%08x", crc32.ChecksumIEEE([]byte(h.dir))), // hosts that share a name share their plugins' records
		"--plugins", h.PluginDir, "--policies", h.PolicyDir, "--config", h.ConfigFile,
		"--metrics-bind-address", h.MetricsAddress, "--health-probe-bind-address", h.HealthAddress,
	}, h.args...)...)
	cmd.Env = append(os.Environ(), h.env...)
	process, err := StartProcess(cmd, filepath.Join(h.dir, "tenon.log"))
	if err == nil {
		h.Process = process
	}
	return err
}

// Ready asks /readyz once.
func (h *Host) Ready(ctx context.Context) error {
	_, err := fetch(ctx, http.DefaultClient, "http://"+h.HealthAddress+"/readyz")
	return err
}

// WaitReady waits for /readyz.
func (h *Host) WaitReady(ctx context.Context) error {
	return h.waitFor(ctx, func() error { return h.Ready(ctx) })
}

// Metrics is a page in Prometheus' text format.
type Metrics string

// Metrics reads /metrics.
func (h *Host) Metrics(ctx context.Context) (Metrics, error) {
	page, err := fetch(ctx, http.DefaultClient, "http://"+h.MetricsAddress+"/metrics")
	return Metrics(page), err
}

// Sum adds up a metric's series that have all the labels, each written as `plugin="scheduler"`.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for line := range strings.Lines(string(m)) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		sum += value
	}
	return sum
}

// quiet is how long a host must have had no work to count as idle. It covers
// the time in which a watch event is on its way to the queue.
const quiet = 500 * time.Millisecond

// WaitIdle waits until no pass is queued or running and none has run for a moment.
func (h *Host) WaitIdle(ctx context.Context) error {
	passes, since := -1.0, time.Now()
	return h.waitFor(ctx, func() error {
		metrics, err := h.Metrics(ctx)
		if err != nil {
			return err
		}
		depth, total := metrics.Sum("tenon_queue_depth"), metrics.Sum("tenon_passes_total")
		if depth > 0 || total != passes {
			passes, since = total, time.Now()
		}
		if time.Since(since) < quiet {
			return fmt.Errorf("not idle: %v passes queued or running, %v done", depth, total)
		}
		return nil
	})
}
