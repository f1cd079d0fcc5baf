// A plugin for the command line's tests.
package main

import (
	"errors"
	"time"

	"github.com/tenon/tenon/sdk"
)

type app struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Replicas                     int64
		Secret, Workspace, Misbehave string
	}
	Status struct {
		Stray bool `json:"stray,omitzero"`
	}
}

type configMap struct {
	Data map[string]string `json:"data"`
}

var (
	configMaps  = sdk.NewKind[configMap]("v1", "ConfigMap")
	deployments = sdk.NewKind[sdk.Map]("apps/v1", "Deployment")
	accounts    = sdk.NewKind[sdk.Object]("v1", "ServiceAccount")
)

func main() {}

func init() {
	sdk.NewKind[app]("example.com/v1", "App").Reconcile(reconcileApp)
	sdk.NewKind[sdk.Object]("example.com/v1", "Site").Reconcile(func(c *sdk.Context, site *sdk.Object) error {
		configMaps.Named(site.Namespace, site.Name).Apply(c, configMap{map[string]string{"cluster": site.Annotations["kcp.io/cluster"]}})
		return nil
	})
}

func reconcileApp(c *sdk.Context, a *app) error {
	var config struct{ Greeting string }
	if err := c.Config(&config); err != nil {
		return err
	}
	settings := configMaps.Named(a.Namespace, a.Name).On(sdk.Target{Path: a.Spec.Workspace})
	switch a.Spec.Misbehave {
	case "panic":
		panic("boom")
	case "fail":
		return errors.New("as asked")
	case "stray-status":
		a.Status.Stray = true
	case "never-settle":
		if live, _ := settings.Get(c); live != nil {
			config.Greeting = live.Data["greeting"] + "!"
		}
	}

	if a.Spec.Secret != "" {
		source := sdk.Secrets.Named(a.Namespace, a.Spec.Secret)
		secret := sdk.Secrets.Named(a.Namespace, a.Name).Apply(c, sdk.Secret{Data: map[string]sdk.Value{
			"copy":   source.Key("login", "password"),
			"random": sdk.Random(16),
			"token":  accounts.Named(a.Namespace, a.Name).Token(3600).Value(),
			"user":   sdk.Text("007"),
		}})
		if err := c.Await(secret); err != nil {
			return err
		}
	}
	if a.Spec.Replicas > 0 {
		c.RunAt(c.Now.Add(time.Hour))
		if err := c.Await(deployments.Named(a.Namespace, a.Name).Apply(c, sdk.Map{"spec": sdk.Map{"replicas": a.Spec.Replicas}})); err != nil {
			return err
		}
	}
	settings.Apply(c, configMap{map[string]string{"greeting": config.Greeting}})
	return nil
}
