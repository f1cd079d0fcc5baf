// The managedprovider plugin onboards a service: a Provider in kcp, a copy of
// that one's kubeconfig in the runtime cluster, and the service's charts.
package main

import (
	"errors"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

const (
	providerStep = "ProviderResourceSubroutine"
	copyStep     = "KubeconfigCopySubroutine"
	deployStep   = "DeploySubroutine"
)

var (
	managedProviders = sdk.NewKind[managedProvider](platformmesh.APIVersion, "ManagedProvider")
	platformMeshes   = sdk.NewKind[platformMesh]("core.platform-mesh.io/v1alpha1", "PlatformMesh")
)

type platformMesh struct {
	sdk.Meta `json:"metadata"`
	Status   platformmesh.Observed `json:"status"`
}

// pass is one call for one ManagedProvider.
type pass struct {
	*managedProvider
	c        *sdk.Context
	provider sdk.Ref[platformmesh.Provider]
	// mismatch says how an adopted Provider is not what this ManagedProvider asks for.
	mismatch error
}

func main() {}

func init() {
	managedProviders.Reconcile(reconcile)
	managedProviders.Finalize(finalize)
}

func reconcile(c *sdk.Context, m *managedProvider) error {
	var config struct {
		KCP platformmesh.KCP `json:"kcp"`
	}
	if err := errors.Join(c.Config(&config), spareProviders(c, m)); err != nil {
		return err
	}
	p := &pass{managedProvider: m, c: c, provider: platformmesh.Providers.Named("", m.providerName()).On(config.KCP.In(m.providerPath()))}
	return m.Status.Run(c,
		platformmesh.Step{Phase: "Pending", Run: func() error { return sdk.Because("Invalid", m.validate()) }},
		platformmesh.Step{Condition: "WaitPlatformMeshSubroutine", Phase: "WaitingForPlatformMesh", Run: p.awaitPlatformMesh},
		platformmesh.Step{Condition: providerStep, Phase: "Pending", Run: p.claimProvider},
		platformmesh.Step{Condition: "WaitProviderSubroutine", Phase: "WaitingForProvider", Run: p.awaitProvider},
		platformmesh.Step{Condition: copyStep, Phase: "CopyingKubeconfig", Run: p.copyKubeconfig},
		platformmesh.Step{Condition: deployStep, Phase: "Deploying", Run: p.deploy},
	)
}

// finalize leaves the order to the host, which takes the waves down in reverse.
func finalize(c *sdk.Context, m *managedProvider) error {
	m.Status.Deleting(c, deployStep, copyStep)
	if m.Spec.CleanupOnDelete {
		m.Status.Deleting(c, providerStep)
	}
	return spareProviders(c, m)
}

func (p *pass) awaitPlatformMesh() error {
	return p.c.Await(platformMeshes.Named(p.Namespace, p.Spec.PlatformMesh.Name).Until(func(mesh *platformMesh) string {
		return mesh.Status.Unready(mesh.Generation)
	}))
}

func (p *pass) copyKubeconfig() error {
	if p.mismatch != nil {
		p.Status.Phase = "CopyingKubeconfigFailed"
		return p.mismatch
	}
	at := p.kubeconfig()
	secret := sdk.Secrets.Named(at.Namespace, at.Name)
	source := secret.On(p.provider.Target).Until(func(s *sdk.Secret) string {
		if !s.Keys[at.Key] {
			return "its key " + at.Key + " is empty"
		}
		return ""
	})
	if err := p.c.Await(source); err != nil {
		return err
	}
	if p.remote() {
		sdk.Namespaces.Named("", at.Namespace).On(p.runtime()).Apply(p.c, sdk.Object{}, sdk.IfMissing)
	}
	copied := secret.On(p.runtime()).Apply(p.c, sdk.Secret{Data: map[string]sdk.Value{at.Key: source.Key(at.Key)}})
	if err := p.c.Await(copied); err != nil {
		return err
	}
	p.Status.Secret = at.SecretName
	return nil
}

func (p *pass) deploy() error {
	for _, d := range p.Spec.Deployments {
		var err error
		switch {
		case d.OCM != nil:
			err = p.deployComponent(d.name(), d.OCM)
		case d.Flux.Type == "helm":
			err = p.deployFromHelmRepository(d.name(), d.Flux)
		default:
			image := image{repository: location(d.Flux.Registry) + "/" + location(d.Flux.Chart), tag: tagOf(d.Flux.Version)}
			err = p.deployImage(d.name(), image, d.Flux.chart)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
