package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
	"github.com/tenon/tenon/conformance/internal/standin"
)

// environment is all that runs. Its files are under plane.Dir.
type environment struct {
	plane   *local.ControlPlane
	cluster *local.Cluster
	kcp     *kcp.Server
	host    *local.Host
	stops   []func()
}

// start takes the paths of policies, from the repository's top. Call stop even if it fails.
func (env *environment) start(ctx context.Context, policies ...string) error {
	options, err := hostOptions(policies)
	if err != nil {
		return err
	}
	heading("Starting, all on 127.0.0.1")
	if err := step(ctx, "a real etcd and kube-apiserver", env.startCluster); err != nil {
		return err
	}
	if err := step(ctx, "a stand-in for kcp: one real kube-apiserver for each workspace", env.startKCP); err != nil {
		return err
	}
	if err := step(ctx, "stand-ins for cert-manager, etcd-druid, kcp-operator, Flux, OCM and workloads: they report status and run nothing", env.startControllers); err != nil {
		return err
	}
	return step(ctx, "tenon run, with "+strings.Join(options.Plugins, ", "), func(ctx context.Context) error { return env.startHost(ctx, options) })
}

func (env *environment) stop() {
	for _, stop := range slices.Backward(env.stops) {
		stop()
	}
}

func hostOptions(policies []string) (local.HostOptions, error) {
	options := local.HostOptions{Policies: map[string]string{}, Namespace: "tenon-system"}
	config, err := os.ReadFile(filepath.Join(local.Root(), schedulerExample, "config.yaml"))
	if err != nil {
		return options, fmt.Errorf("run this inside the repository: %w", err)
	}
	options.Config = string(config)
	folders, err := os.ReadDir(filepath.Join(local.Root(), "plugins"))
	if err != nil {
		return options, err
	}
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(local.Root(), "plugins", folder.Name(), "plugin.cue")); err == nil {
			options.Plugins = append(options.Plugins, folder.Name())
		}
	}
	for _, policy := range policies {
		text, err := os.ReadFile(filepath.Join(local.Root(), policy))
		if err != nil {
			return options, err
		}
		options.Policies[filepath.Base(policy)] = string(text)
	}
	return options, nil
}

func (env *environment) startCluster(ctx context.Context) (err error) {
	if env.plane, err = local.StartControlPlane(ctx); err != nil {
		return err
	}
	env.stops = append(env.stops, env.plane.Stop)
	env.cluster, err = env.plane.StartCluster(ctx, local.ClusterOptions{Controllers: true})
	return err
}

func (env *environment) startKCP(ctx context.Context) (err error) {
	if env.kcp, err = kcp.Start(ctx, env.plane); err == nil {
		env.stops = append(env.stops, env.kcp.Stop)
	}
	return err
}

func (env *environment) startControllers(ctx context.Context) error {
	for _, controller := range []standin.Controller{
		standin.CertManager(), standin.EtcdDruid(), standin.KCPOperator(env.kcp.As), standin.Flux(), standin.OCM(), standin.Workloads(),
	} {
		running, err := controller.Start(ctx, env.cluster.Client)
		if err != nil {
			return fmt.Errorf("%s: %w", controller.Name, err)
		}
		env.stops = append(env.stops, running.Stop)
	}
	return nil
}

func (env *environment) startHost(ctx context.Context, options local.HostOptions) (err error) {
	options.Config += "\n# kcp's Service does not exist here, so these go to the stand-in.\n"
	for _, plugin := range []string{"bootstrap", "managedprovider", "provider"} {
		options.Config += fmt.Sprintf("%s:\n  kcp:\n    server: %s\n", plugin, env.kcp.URL)
	}
	if err := env.cluster.ApplyObject(ctx, kube.Namespace.Named("", options.Namespace).New(nil)); err != nil {
		return err
	}
	if env.host, err = local.NewHost(filepath.Join(env.plane.Dir, "host"), env.cluster.Client, options); err != nil {
		return fmt.Errorf("%w (make builds what bin/ holds)", err)
	}
	if err := env.host.Start(); err != nil {
		return err
	}
	env.stops = append(env.stops, env.host.Kill)
	return env.host.WaitReady(ctx)
}

// hostLog explains a failure, before the log is deleted.
func (env *environment) hostLog() error {
	return errors.New("the host's log ends:\n" + local.Tail(env.host.Logs(), 20))
}

// apply applies the objects in folders of examples, and returns them by kind.
func (env *environment) apply(ctx context.Context, folders ...string) (map[string][]kube.Object, error) {
	applied := map[string][]kube.Object{}
	for _, folder := range folders {
		files, err := os.ReadDir(filepath.Join(local.Root(), folder))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if filepath.Ext(file.Name()) != ".yaml" || file.Name() == "config.yaml" {
				continue
			}
			text, err := os.ReadFile(filepath.Join(local.Root(), folder, file.Name()))
			if err != nil {
				return nil, err
			}
			objects, err := env.cluster.Apply(ctx, string(text))
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", folder, file.Name(), err)
			}
			for _, o := range objects {
				applied[o.GetKind()] = append(applied[o.GetKind()], o)
			}
		}
	}
	return applied, nil
}

// await reads an object until check passes, and returns it as it then is.
func (env *environment) await(ctx context.Context, ref kube.Referent, check func(kube.Object) error) (live kube.Object, err error) {
	err = kube.Poll(ctx, func() (err error) {
		if live, err = env.cluster.Get(ctx, ref); err != nil {
			return err
		}
		return check(live)
	})
	return live, err
}
