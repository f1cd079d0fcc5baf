package main

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/tenon/tenon/sdk"
)

// connection asks for an operator's kubeconfig.
type connection struct {
	Secret, Namespace, Path, RawPath string
	AdminAuth, External              bool
	EndpointSliceName, APIExportName string
	APIExportNames                   []string

	// user also names the Kubeconfig.
	user string
}

var clusterRoles = sdk.NewKind[clusterRole](rbacGroup+"/v1", "ClusterRole")

type clusterRole struct {
	Rules []rule `json:"rules"`
}

type rule struct {
	APIGroups       []string `json:"apiGroups,omitzero"`
	Resources       []string `json:"resources,omitzero"`
	ResourceNames   []string `json:"resourceNames,omitzero"`
	NonResourceURLs []string `json:"nonResourceURLs,omitzero"`
	Verbs           []string `json:"verbs"`
}

// planConnections checks and defaults them. One in the spec replaces a default for the same Secret.
func (in *installation) planConnections() error {
	spec := in.mesh.Spec.KCP
	defaults := in.config.ProviderConnections
	if len(spec.ProviderConnections) > 0 {
		defaults = nil
	}
	for _, source := range []struct {
		field       string
		connections []connection
		yields      bool
	}{
		{"spec.kcp.providerConnections", spec.ProviderConnections, false},
		{"spec.kcp.extraProviderConnections", spec.ExtraProviderConnections, false},
		{"the configuration's providerConnections", defaults, true},
	} {
		for i, conn := range source.connections {
			conn.Namespace, conn.Path, conn.user = cmp.Or(conn.Namespace, in.kcp.Namespace), cmp.Or(conn.Path, root), conn.Secret
			if conn.Namespace != in.kcp.Namespace {
				conn.user += "." + conn.Namespace
			}
			if conn.APIExportName != "" {
				conn.APIExportNames = append(conn.APIExportNames, conn.APIExportName)
			}
			taken := slices.ContainsFunc(in.connections, func(other connection) bool { return other.user == conn.user })
			switch {
			case taken && source.yields:
				continue
			case taken || slices.Contains(list(adminKubeconfig, webhookCertificate, in.kcp.Webhook.AuthorizationWebhookSecretName), conn.user):
				return invalid("%s[%d].secret: Secret %s/%s already has another use", source.field, i, conn.Namespace, conn.Secret)
			case !conn.AdminAuth && (conn.EndpointSliceName == "") == (len(conn.APIExportNames) == 0):
				return invalid("%s[%d]: without adminAuth, give exactly one of endpointSliceName and apiExportName", source.field, i)
			}
			in.connections = append(in.connections, conn)
		}
	}
	return nil
}

// connect has kcp-operator issue each operator a kubeconfig, and copies that
// with the server that the operator can reach. No connection holds another back.
func (in *installation) connect() error {
	var awaited []sdk.Awaitable
	var copies []func() sdk.Awaitable
	for _, conn := range in.connections {
		server, err := in.issue(conn)
		switch {
		case sdk.IsWaiting(err):
			awaited = append(awaited, blocked{err})
		case err != nil:
			return err
		default:
			copies = append(copies, func() sdk.Awaitable { return in.declareCopy(conn, server) })
		}
	}
	in.c.NextWave()
	for _, declareCopy := range copies {
		awaited = append(awaited, declareCopy())
	}
	return in.c.Await(awaited...)
}

func (conn connection) issuedSecret() string { return conn.user + "-issued" }

// issue declares a connection's user, and returns its server once the user is ready.
func (in *installation) issue(conn connection) (string, error) {
	server, export, err := in.serverOf(conn)
	if err != nil {
		return "", err
	}
	spec := in.kubeconfig(conn.user, conn.issuedSecret())
	spec.TargetWorkspace = conn.Path
	var roleReady error
	if conn.AdminAuth {
		spec.Groups = list(adminGroup)
	} else {
		role, err := in.roleOf(conn, export)
		if err != nil {
			return "", err
		}
		ref := clusterRoles.Named("", "platform-mesh:"+conn.user).On(in.inside(conn.Path))
		roleReady = ref.Apply(in.c, role).Exists().Ready(in.c)
		spec.Authorization.ClusterRoleBindings.ClusterRoles = list(ref.Name)
	}
	return server, cmp.Or(roleReady,
		declare(in, kubeconfigs, conn.user, spec, "Available").Ready(in.c),
		in.secretWith(conn.issuedSecret(), kubeconfigKey).Ready(in.c))
}

// serverOf also returns the export, if the server is its virtual workspace.
func (in *installation) serverOf(conn connection) (server, export string, err error) {
	base := in.internalURL()
	if exposure := in.mesh.Spec.Exposure; conn.External {
		base = fmt.Sprintf("https://kcp.api.%s:%d", exposure.BaseDomain, exposure.Port)
	}
	if conn.EndpointSliceName == "" {
		return base + cmp.Or(conn.RawPath, "/clusters/"+conn.Path), "", nil
	}
	ref := endpointSlices.Named("", conn.EndpointSliceName).On(in.inside(conn.Path))
	slice, err := ref.Get(in.c)
	switch {
	case err != nil:
		return "", "", err
	case slice != nil && len(slice.Status.APIExportEndpoints) > 0:
		endpoint, err := url.Parse(slice.Status.APIExportEndpoints[0].URL)
		if err != nil {
			return "", "", fmt.Errorf("%s: %w", ref, err)
		}
		return base + endpoint.EscapedPath(), slice.Spec.APIExport.Name, nil
	case in.c.Preview:
		return base + "/services/apiexport/known-once-kcp-runs/" + conn.EndpointSliceName, conn.EndpointSliceName, nil
	}
	return "", "", sdk.Wait("%s: has no endpoint until a workspace binds its export", ref)
}

// roleOf allows an export's virtual workspace, or else the exports' resources and claims.
func (in *installation) roleOf(conn connection, virtual string) (clusterRole, error) {
	read := list("get", "list", "watch")
	role := clusterRole{Rules: []rule{
		{NonResourceURLs: list("/"), Verbs: list("access")},
		{APIGroups: list("apis.kcp.io"), Resources: list("apiexportendpointslices"), Verbs: read},
	}}
	exports := conn.APIExportNames
	if virtual != "" {
		exports = list(virtual)
	}
	role.Rules = append(role.Rules, rule{APIGroups: list("apis.kcp.io"), Resources: list("apiexports/content"), ResourceNames: exports, Verbs: list("*")})
	for _, name := range conn.APIExportNames {
		ref := apiExports.Named("", name).On(in.inside(conn.Path))
		export, err := ref.Get(in.c)
		switch {
		case err != nil:
			return role, err
		case export == nil && in.c.Preview:
			continue
		case export == nil:
			return role, sdk.Wait("%s: not found", ref)
		}
		for _, resource := range export.Spec.Resources {
			role.Rules = append(role.Rules, rule{APIGroups: list(resource.Group), Resources: list(resource.Name, resource.Name+"/status"), Verbs: list("*")})
		}
		for _, claim := range export.Spec.PermissionClaims {
			role.Rules = append(role.Rules, rule{APIGroups: list(claim.Group), Resources: list(claim.Resource), Verbs: claim.Verbs})
		}
	}
	return role, nil
}

func (in *installation) declareCopy(conn connection, server string) sdk.Awaitable {
	in.ensureNamespace(conn.Namespace)
	issued := sdk.Secrets.Named(in.kcp.Namespace, conn.issuedSecret())
	return in.declareKubeconfigSecret(conn.Namespace, conn.Secret, sdk.Kubeconfig{
		ContextName: "default", ClusterName: "default", UserName: conn.user,
		Cluster: sdk.Map{"server": server, "certificate-authority-data": issued.OptionalKey(kubeconfigKey, "$cluster", "certificate-authority-data")},
		User:    issued.Key(kubeconfigKey, "$user"),
	})
}
