package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

var (
	definitions = sdk.NewKind[sdk.Object]("apiextensions.k8s.io/v1", "CustomResourceDefinition")
	issuers     = sdk.NewKind[issuer]("authentication.gardener.cloud/v1alpha1", "OpenIDConnect")

	errNoOIDC = errors.New("the Cluster cannot take an OIDC issuer, as it does not serve OpenIDConnect (authentication.gardener.cloud): ask for a token instead")
)

type issuer struct {
	sdk.Meta `json:"metadata"`
	Spec     issuerSpec `json:"spec"`
}

type issuerSpec struct {
	IssuerURL      string `json:"issuerURL"`
	ClientID       string `json:"clientID"`
	UsernameClaim  string `json:"usernameClaim"`
	UsernamePrefix string `json:"usernamePrefix"`
	GroupsClaim    string `json:"groupsClaim"`
	GroupsPrefix   string `json:"groupsPrefix"`
}

// oidc has the Cluster trust an issuer, and declares its users' rights.
func (g *grant) oidc(c *sdk.Context, wanted *openmcp.OIDC) (credentials, error) {
	served, err := definitions.Named("", "openidconnects.authentication.gardener.cloud").On(g.Target).Get(c)
	if served == nil && !c.Preview {
		return credentials{}, cmp.Or(err, errNoOIDC)
	}
	spec := issuerSpec{
		IssuerURL: wanted.Issuer, ClientID: wanted.ClientID,
		UsernameClaim: wanted.UsernameClaim, UsernamePrefix: cmp.Or(wanted.UsernamePrefix, wanted.Name+":"),
		GroupsClaim: wanted.GroupsClaim, GroupsPrefix: cmp.Or(wanted.GroupsPrefix, wanted.Name+":"),
	}
	g.declared = append(g.declared, issuers.Named("", g.id).On(g.Target).Apply(c, issuer{sdk.Meta{Labels: g.Labels}, spec}).Exists())

	refused := map[openmcp.RoleRef]bool{}
	for i, permission := range wanted.Roles {
		role, ok := g.role(c, i, permission)
		refused[role] = !ok
	}
	for i, assignment := range wanted.RoleBindings {
		subjects := make([]openmcp.Subject, len(assignment.Subjects))
		for j, subject := range assignment.Subjects {
			subjects[j] = spec.qualify(subject)
		}
		for j, role := range assignment.RoleRefs {
			if !refused[role] && !refused[openmcp.RoleRef{Kind: role.Kind, Name: role.Name}] {
				g.bind(c, fmt.Sprintf("openmcp:%s:%d:%d", g.id, i, j), role, subjects...)
			}
		}
	}

	args := []string{"oidc-login", "get-token", "--oidc-issuer-url=" + wanted.Issuer, "--oidc-client-id=" + wanted.ClientID}
	for _, scope := range wanted.ExtraScopes {
		args = append(args, "--oidc-extra-scope="+scope)
	}
	return credentials{
		user: sdk.Map{"exec": sdk.Map{"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubectl", "args": args}},
		data: map[string]sdk.Value{},
	}, nil
}

// qualify names a subject as the API server will know it.
func (s issuerSpec) qualify(subject openmcp.Subject) openmcp.Subject {
	prefix, ok := map[string]string{"User": s.UsernamePrefix, "Group": s.GroupsPrefix}[subject.Kind]
	if !ok {
		return subject
	}
	name, literal := strings.CutPrefix(subject.Name, "::")
	if !literal && prefix != "-" {
		name = prefix + name
	}
	return openmcp.Subject{APIGroup: openmcp.RBACGroup, Kind: subject.Kind, Name: name}
}
