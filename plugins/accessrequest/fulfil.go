package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

const (
	accountNamespace = "accessrequests"
	tokenSeconds     = 30 * 24 * 60 * 60
)

// credentials is a kubeconfig's user, and the Secret's other keys.
type credentials struct {
	user sdk.Map
	data map[string]sdk.Value
}

// fulfil gives the request its rights on the Cluster, and then a kubeconfig.
// Its result is complete even while it waits, so a right that was dropped goes at once.
func fulfil(c *sdk.Context, cfg config, r *request, expiry time.Time) error {
	if err := checkRoleNames(r.Spec); err != nil {
		return sdk.Because("Invalid", err)
	}
	cluster, err := clusterOf(c, r)
	if err != nil {
		return err
	}
	adminRef := sdk.Secrets.Named(cluster.Namespace, cluster.Name+"-kubeconfig")
	secret := sdk.Secrets.Named(r.Namespace, openmcp.KubeconfigName(r.Name))
	admin, err := adminRef.Get(c)
	if err != nil {
		return err
	}
	issued, err := secret.Ours(c)
	if err != nil {
		return err
	}
	if issued {
		// A first grant is all or nothing. Later, a right that is refused must not keep others from going.
		c.Independent()
	} else {
		r.Status.Phase, r.Status.SecretRef = openmcp.Pending, openmcp.LocalReference{}
	}

	g := newGrant(cfg, r, cluster, adminRef)
	var login credentials
	if r.Spec.OIDC == nil {
		login = g.token(c, cmp.Or(r.Spec.Token, &openmcp.Token{Permissions: r.Spec.Permissions}), expiry)
	} else if login, err = g.oidc(c, r.Spec.OIDC); errors.Is(err, errNoOIDC) {
		r.Status.SecretRef = openmcp.LocalReference{}
		return report(c, r, sdk.Because(denied, err))
	} else if err != nil {
		return err
	}
	key, err := kubeconfigKey(c, adminRef, admin)
	if err = cmp.Or(c.Await(g.declared...), err); err != nil {
		secret.Keep(c)
		return report(c, r, err)
	}

	// Only how to reach the server is taken from the administrator's kubeconfig.
	server := sdk.Map{"server": adminRef.Key(key, "$cluster", "server")}
	for _, field := range []string{"certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify"} {
		server[field] = adminRef.OptionalKey(key, "$cluster", field)
	}
	login.data["kubeconfig"] = sdk.Kubeconfig{
		ContextName: cluster.Name, ClusterName: cluster.Name, UserName: r.Name, Cluster: server, User: login.user,
	}.Value()
	secret.Apply(c, sdk.Secret{Meta: sdk.Meta{Labels: g.Labels}, Type: "Opaque", Data: login.data})

	r.Status.Phase, r.Status.SecretRef.Name = openmcp.Granted, secret.Name
	c.Condition("Ready", sdk.True, openmcp.Granted, "")
	return nil
}

func report(c *sdk.Context, r *request, err error) error {
	notReady(c, r, err)
	c.Report(err)
	return nil
}

// kubeconfigKey is the key that the host, too, reaches the Cluster by.
func kubeconfigKey(c *sdk.Context, ref sdk.Ref[sdk.Secret], admin *sdk.Secret) (string, error) {
	switch {
	case admin != nil && admin.Keys["kubeconfig"]:
		return "kubeconfig", nil
	case admin != nil && admin.Keys["value"], c.Preview:
		return "value", nil
	}
	return "", sdk.Because("WaitingForKubeconfig", sdk.Wait(`%s must hold the Cluster's kubeconfig, under "kubeconfig" or "value"`, ref))
}

// token declares a ServiceAccount with the rights asked for.
func (g *grant) token(c *sdk.Context, wanted *openmcp.Token, expiry time.Time) credentials {
	g.namespace(c, accountNamespace)
	account := openmcp.ServiceAccounts.Named(accountNamespace, g.id).On(g.Target).Apply(c, sdk.Object{Meta: sdk.Meta{Labels: g.Labels}})
	g.declared = append(g.declared, account.Exists())

	subject := openmcp.Account(accountNamespace, g.id)
	for i, permission := range wanted.Permissions {
		// A role that is refused, or is someone else's, holds other rights than those asked for.
		if role, ok := g.role(c, i, permission); ok {
			g.bind(c, role.Name, role, subject)
		}
	}
	for i, role := range wanted.RoleRefs {
		g.bind(c, fmt.Sprintf("openmcp:roleref:%s:%d", g.id, i), role, subject)
	}

	token := account.Token(tokenSeconds)
	if !expiry.IsZero() {
		token.NotAfter = expiry.Unix()
	}
	return credentials{
		user: sdk.Map{"token": token.Value()},
		data: map[string]sdk.Value{"creationTimestamp": token.Issued(), "expirationTimestamp": token.Expires()},
	}
}
