package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// stayUp says how to use the environment, and returns nil at an interrupt.
func stayUp(ctx context.Context, env *environment) error {
	admin, err := env.kcp.As("kcp-admin", kcp.AdminGroup)
	if err != nil {
		return err
	}
	kcpKubeconfig := filepath.Join(env.plane.Dir, "kcp.kubeconfig")
	if err := admin.WriteKubeconfig(kcpKubeconfig); err != nil {
		return err
	}

	heading("Ready. In another terminal:")
	say("export KUBECONFIG=%s", shellQuote(env.cluster.KubeconfigFile))
	say("kubectl apply -f deploy/examples/scheduler/requests.yaml")
	say("kubectl get clusterrequests,clusters")
	heading("The running host takes up changes to these:")
	table([][]string{
		{"plugins (*.wasm)", env.host.PluginDir},
		{"policies (*.rego)", env.host.PolicyDir},
		{"configuration", env.host.ConfigFile},
	})
	heading("Also:")
	table([][]string{
		{"the host's log", env.host.LogFile()},
		{"its metrics", "http://" + env.host.MetricsAddress + "/metrics"},
		{"the kcp stand-in's kubeconfig", kcpKubeconfig},
	})
	heading("Ctrl-C stops everything and deletes these files.")

	_ = kube.Poll(ctx, func() error { // ends with the host, or at an interrupt
		if env.host.Exited() == nil {
			return errors.New("running")
		}
		return nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return errors.Join(errors.New("the host has ended"), env.hostLog())
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
