// The provider plugin gives each Provider a workspace, and a kubeconfig that administers it.
package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

const (
	workspaceStep  = "ProviderWorkspaceSubroutine"
	kubeconfigStep = "ScopedKubeconfigSubroutine"

	providersPath = "root:providers"
)

type config struct {
	KCP           platformmesh.KCP `json:"kcp"`
	FrontProxyURL string           `json:"frontProxyURL"`
}

// pass is one call for one Provider.
type pass struct {
	config
	c         *sdk.Context
	provider  *platformmesh.Provider
	workspace sdk.Ref[workspace]
}

func main() {}

func init() {
	platformmesh.Providers.Reconcile(reconcile)
	platformmesh.Providers.Finalize(func(c *sdk.Context, provider *platformmesh.Provider) error {
		provider.Status.Observed = platformmesh.Observed{}
		provider.Status.Deleting(c, kubeconfigStep, workspaceStep)
		return nil
	})
}

func reconcile(c *sdk.Context, provider *platformmesh.Provider) error {
	p := &pass{c: c, provider: provider}
	provider.Status.Observed = platformmesh.Observed{} // the host's to write
	if err := c.Config(&p.config); err != nil {
		return err
	}
	return provider.Status.Run(c,
		platformmesh.Step{Phase: "Pending", Run: p.nameWorkspace},
		platformmesh.Step{Condition: workspaceStep, Phase: "ProvisioningWorkspace", Run: p.createWorkspace},
		platformmesh.Step{Condition: kubeconfigStep, Phase: "ProvisioningKubeconfig", Run: p.issueKubeconfig},
	)
}

// nameWorkspace keeps Providers of one name apart by the cluster that each is in.
func (p *pass) nameWorkspace() error {
	cluster := p.provider.Annotations["kcp.io/cluster"]
	if cluster == "" {
		return sdk.Because("Invalid", errors.New("the annotation kcp.io/cluster, which kcp puts on every object, is missing"))
	}
	p.workspace = workspaces.Named("", p.provider.Name+"-"+cluster).On(p.KCP.In(providersPath))
	return sdk.Because("Invalid", platformmesh.CheckName(p.provider.Name, len(cluster)))
}

func (p *pass) createWorkspace() error {
	var wanted workspace
	wanted.Spec.Type.Name, wanted.Spec.Type.Path = "provider", "root"
	return p.c.Await(p.workspace.Apply(p.c, wanted).Until(func(w *workspace) string {
		if w.Status.Phase != "Ready" || w.Spec.Cluster == "" {
			return "its phase is " + cmp.Or(w.Status.Phase, "not set yet")
		}
		return ""
	}))
}

func (p *pass) issueKubeconfig() error {
	token, err := p.createAdministrator()
	if err != nil {
		return err
	}
	server, err := p.server()
	if err != nil {
		return err
	}
	authority, err := p.authority(token)
	if err != nil {
		return err
	}
	kubeconfig := sdk.Kubeconfig{
		ContextName: "default-context", ClusterName: "default-cluster", UserName: "default-auth",
		Cluster: sdk.Map{"server": server, "certificate-authority-data": authority},
		User:    sdk.Map{"token": token.Key("token")},
	}

	at := p.provider.Spec.Secret.For(p.provider.Name)
	sdk.Namespaces.Named("", at.Namespace).Apply(p.c, sdk.Object{}, sdk.IfMissing)
	secret := sdk.Secrets.Named(at.Namespace, at.Name).Apply(p.c, sdk.Secret{Data: map[string]sdk.Value{at.Key: kubeconfig.Value()}})
	if err := p.c.Await(secret); err != nil {
		return err
	}
	p.provider.Status.Secret = at.SecretName
	return nil
}

// createAdministrator makes the workspace's ServiceAccount, and returns the Secret with its token.
func (p *pass) createAdministrator() (sdk.Ref[sdk.Secret], error) {
	const namespace = "default"
	inside, name := p.KCP.In(providersPath+":"+p.workspace.Name), p.provider.Name+"-provider"

	sdk.Namespaces.Named("", namespace).On(inside).Apply(p.c, sdk.Object{}, sdk.IfMissing)
	account := serviceAccounts.Named(namespace, name).On(inside).Apply(p.c, sdk.Object{})
	// kcp deletes a token Secret that comes before its ServiceAccount.
	p.c.NextWave()
	token := sdk.Secrets.Named(namespace, name+"-token").On(inside).Apply(p.c, sdk.Secret{
		Meta: sdk.Meta{Annotations: map[string]string{"kubernetes.io/service-account.name": name}},
		Type: "kubernetes.io/service-account-token",
	}).Until(func(s *sdk.Secret) string {
		if !s.Keys["token"] || !s.Keys["ca.crt"] {
			return "kcp has not filled it yet"
		}
		return ""
	})
	p.c.NextWave()
	binding := clusterRoleBindings.Named("", name).On(inside).Apply(p.c, clusterRoleBinding{
		RoleRef:  reference{APIGroup: rbacGroup, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []reference{{Kind: "ServiceAccount", Namespace: namespace, Name: name}},
	}, sdk.Recreate)
	return token, p.c.Await(account, token, binding)
}

// server names the workspace by its cluster, so that a token is never sent to a successor at the same path.
func (p *pass) server() (string, error) {
	live, err := p.workspace.Get(p.c)
	if err != nil {
		return "", err
	}
	cluster := "unscheduled" // only a preview comes this far without one
	if live != nil {
		cluster = cmp.Or(live.Spec.Cluster, cluster)
	}
	base, _, _ := strings.Cut(cmp.Or(p.provider.Spec.HostOverride, p.FrontProxyURL, p.KCP.Server), "/clusters/")
	return strings.TrimRight(base, "/") + "/clusters/" + cluster, nil
}

// authority is what the administrator verifies the front proxy with. The one
// beside the token is a shard's, and serves only where there is no other.
func (p *pass) authority(token sdk.Ref[sdk.Secret]) (sdk.Value, error) {
	admin := sdk.Secrets.Named(p.KCP.Secret.Namespace, p.KCP.Secret.Name).On(sdk.Host)
	if found, err := admin.Get(p.c); err != nil || found == nil {
		return sdk.Base64(token.Key("ca.crt")), err
	}
	return admin.OptionalKey(p.KCP.Secret.Key, "$cluster", "certificate-authority-data"), nil
}
