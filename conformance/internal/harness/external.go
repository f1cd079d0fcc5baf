package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// littered fails a package whose tests left something on someone else's cluster.
var littered atomic.Bool

// external is the cluster of a kubeconfig file, behind a fence that is cleaned up on exit.
func external(t testing.TB, file string) *Cluster {
	t.Helper()
	fence := Once(t, "external", func(context.Context) (*local.Fence, error) {
		client, err := kube.FromKubeconfigFile(file)
		if err != nil {
			return nil, err
		}
		fence, err := local.StartFence(client)
		if err != nil {
			return nil, err
		}
		AtExit(func() {
			ctx, cancel := context.WithTimeout(context.Background(), Timeout)
			defer cancel()
			if err := fence.Close(ctx); err != nil {
				littered.Store(true)
				fmt.Fprintln(os.Stderr, "harness: cleaning up:", err)
			}
		})
		interrupted := make(chan os.Signal, 1)
		signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		go func() {
			<-interrupted
			exit(1)
		}()
		return fence, nil
	})
	return &Cluster{Client: fence.Client, t: t, external: true, fence: fence}
}

// External reports whether the cluster is someone else's.
func (c *Cluster) External() bool { return c.external }

// skipIfOccupied keeps a host away from parents that the tests did not create.
// It could not write to them, but whatever serves them would take the tests' too.
func (c *Cluster) skipIfOccupied(plugins []string) {
	c.t.Helper()
	if c.fence == nil {
		return
	}
	for _, plugin := range plugins {
		for _, kind := range ParentKinds(c.t, plugin) {
			parents, err := c.fence.List(Context(c.t), kind, "")
			if !absent(err) {
				Check(c.t, err)
			}
			for _, parent := range parents {
				if !c.fence.Owns(parent) {
					c.t.Skipf("the cluster already has %s, which the plugin would take as a parent", parent.Ref())
				}
			}
		}
	}
}

// Manifest is that of a shipped plugin or a .wasm file.
func Manifest(t testing.TB, plugin string) gjson.Result {
	t.Helper()
	if !strings.HasSuffix(plugin, ".wasm") {
		plugin = local.Bin("plugins", plugin+".wasm")
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(Context(t), local.Bin("tenon"), "plugin", "inspect", "-o", "json", "--", plugin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("tenon plugin inspect: %v\n%s", err, &stderr)
	}
	return gjson.ParseBytes(out)
}

// ParentKinds lists what a shipped plugin or a .wasm file reconciles.
func ParentKinds(t testing.TB, plugin string) (kinds []kube.Kind) {
	t.Helper()
	for _, parent := range Manifest(t, plugin).Get("parents").Array() {
		kinds = append(kinds, kube.Kind{APIVersion: parent.Get("apiVersion").Str, Kind: parent.Get("kind").Str})
	}
	return kinds
}
