package main

import (
	"cmp"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"

	"github.com/tenon/tenon/sdk"
)

var (
	apiExports     = sdk.NewKind[apis.APIExport]("apis.kcp.io/v1alpha2", "APIExport")
	apiBindings    = sdk.NewKind[apis.APIBinding]("apis.kcp.io/v1alpha2", "APIBinding")
	endpointSlices = sdk.NewKind[apisv1alpha1.APIExportEndpointSlice]("apis.kcp.io/v1alpha1", "APIExportEndpointSlice")
)

const (
	coreExport      = "core.platform-mesh.io"
	providersExport = "providers.platform-mesh.io"
	tenancyExport   = "tenancy.kcp.io"
	rbacGroup       = "rbac.authorization.k8s.io"
)

// tenancyIdentity is the identity hash of root's tenancy export, which differs in each kcp.
func (in *installation) tenancyIdentity() (string, error) {
	ref := apiExports.Named("", tenancyExport).On(in.inside(root))
	live, err := ref.Get(in.c)
	switch {
	case err != nil:
		return "", err
	case live != nil && live.Status.IdentityHash != "":
		return live.Status.IdentityHash, nil
	case in.c.Preview:
		return "known-once-kcp-runs", nil
	}
	return "", sdk.Wait("%s: has no identity hash yet", ref)
}

// publishAPIs fills root:platform-mesh-system.
func (in *installation) publishAPIs(tenancyIdentity string) error {
	served, err := in.addSchemas()
	if err != nil {
		return err
	}
	all, usual := list("*"), list("get", "list", "watch", "create", "update", "patch", "delete")
	coreClaims := list(
		claim(tenancyExport, "workspaces", tenancyIdentity, all),
		claim(tenancyExport, "workspacetypes", tenancyIdentity, all),
		claim("apis.kcp.io", "apibindings", "", all),
		claim("apis.kcp.io", "apiexports", "", all),
		claim("apis.kcp.io", "apiresourceschemas", "", all),
		claim("core.kcp.io", "logicalclusters", "", all),
		claim("", "secrets", "", all),
	)
	providersClaims := list(
		claim("", "namespaces", "", usual),
		claim("", "serviceaccounts", "", usual),
		claim("", "secrets", "", usual),
		claim(rbacGroup, "roles", "", usual),
		claim(rbacGroup, "rolebindings", "", usual),
	)
	if err := in.c.Await(
		in.declareExport(coreExport, served[coreExport], coreClaims),
		in.declareExport(providersExport, served[providersExport], providersClaims),
	); err != nil {
		return err
	}
	return in.c.Await(in.ensureSlice(coreExport), in.ensureSlice(providersExport), in.declareBinding(coreExport, coreClaims))
}

func claim(group, resource, identity string, verbs []string) apis.PermissionClaim {
	return apis.PermissionClaim{GroupResource: apis.GroupResource{Group: group, Resource: resource}, IdentityHash: identity, Verbs: verbs}
}

func (in *installation) declareExport(name string, resources []apis.ResourceSchema, claims []apis.PermissionClaim) sdk.Awaitable {
	export := apis.APIExport{Spec: apis.APIExportSpec{Resources: resources, PermissionClaims: claims}}
	return apiExports.Named("", name).On(in.inside(systemPath)).Apply(in.c, export).Until(func(live *apis.APIExport) string {
		if live.Status.IdentityHash == "" {
			return "has no identity hash yet"
		}
		return ""
	})
}

// ensureSlice accepts the slice that kcp makes for an export, if that comes first.
func (in *installation) ensureSlice(export string) sdk.Awaitable {
	var slice apisv1alpha1.APIExportEndpointSlice
	slice.Spec.APIExport = apisv1alpha1.ExportBindingReference{Path: systemPath, Name: export}
	return endpointSlices.Named("", export).On(in.inside(systemPath)).Apply(in.c, slice, sdk.IfMissing).Exists()
}

func (in *installation) declareBinding(export string, claims []apis.PermissionClaim) sdk.Awaitable {
	var binding apis.APIBinding
	binding.Spec.Reference.Export = &apis.ExportBindingReference{Path: systemPath, Name: export}
	for _, claim := range claims {
		binding.Spec.PermissionClaims = append(binding.Spec.PermissionClaims, apis.AcceptablePermissionClaim{
			ScopedPermissionClaim: apis.ScopedPermissionClaim{PermissionClaim: claim, Selector: apis.PermissionClaimSelector{MatchAll: true}},
			State:                 apis.ClaimAccepted,
		})
	}
	return apiBindings.Named("", export).On(in.inside(systemPath)).Apply(in.c, binding).Until(unbound)
}

// unbound looks past the phase, which never goes back from Bound.
func unbound(live *apis.APIBinding) string {
	for _, condition := range live.Status.Conditions {
		if (condition.Type == apis.BindingUpToDate || condition.Type == apis.APIExportValid) && condition.Status == "False" {
			return cmp.Or(condition.Message, condition.Reason, string(condition.Type)+" is False")
		}
	}
	if live.Status.Phase != apis.APIBindingPhaseBound {
		return "not Bound yet"
	}
	return ""
}
