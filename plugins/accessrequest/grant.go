package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

// grant collects what one request has on its Cluster.
type grant struct {
	openmcp.RBAC
	// id is in the names of the request's objects.
	id         string
	declared   []sdk.Awaitable
	namespaces []string
}

func newGrant(cfg config, r *request, cluster *openmcp.Cluster, admin sdk.Ref[sdk.Secret]) *grant {
	managedBy := cfg.ProviderName + ".clusters.openmcp.cloud/managed-by-"
	return &grant{
		id: openmcp.Hash(cfg.Environment, cfg.ProviderName, r.Namespace, r.Name),
		RBAC: openmcp.RBAC{
			Labels: map[string]string{managedBy + "name": openmcp.Shorten(r.Name, 63), managedBy + "namespace": r.Namespace},
			Target: sdk.Target{
				Secret: sdk.KubeconfigSecret{Namespace: admin.Namespace, Name: admin.Name},
				Anchor: sdk.Anchor{
					APIVersion: openmcp.Clusters.APIVersion, Kind: openmcp.Clusters.Kind,
					Namespace: cluster.Namespace, Name: cluster.Name, UID: cluster.UID,
				},
			},
		},
	}
}

func (g *grant) namespace(c *sdk.Context, name string) {
	if !slices.Contains(g.namespaces, name) {
		g.namespaces = append(g.namespaces, name)
		sdk.Namespaces.Named("", name).On(g.Target).Apply(c, sdk.Object{}, sdk.IfMissing)
	}
}

// role declares the i'th role, and reports whether the host will write it.
func (g *grant) role(c *sdk.Context, i int, p openmcp.Permission) (openmcp.RoleRef, bool) {
	if p.Namespace != "" && !p.DisableAutomaticNamespaceCreation {
		g.namespace(c, p.Namespace)
	}
	role, declared := g.Role(c, p.Namespace, cmp.Or(p.Name, fmt.Sprintf("openmcp:permission:%s:%d", g.id, i)), p.Rules)
	g.declared = append(g.declared, declared)
	return role, !openmcp.Blocked(declared.Ready(c))
}

func (g *grant) bind(c *sdk.Context, name string, role openmcp.RoleRef, subjects ...openmcp.Subject) {
	g.declared = append(g.declared, g.Bind(c, name, role, subjects...))
}

func checkRoleNames(spec openmcp.AccessSpec) error {
	field, roles := "permissions", spec.Permissions
	if spec.Token != nil {
		field, roles = "token.permissions", spec.Token.Permissions
	} else if spec.OIDC != nil {
		field, roles = "oidc.roles", spec.OIDC.Roles
	}
	for i, role := range roles {
		if role.Name != "" && slices.ContainsFunc(roles[:i], func(p openmcp.Permission) bool { return p.Name == role.Name && p.Namespace == role.Namespace }) {
			return fmt.Errorf("spec.%s[%d].name: %q is used twice", field, i, role.Name)
		}
	}
	return nil
}
