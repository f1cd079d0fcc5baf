package openmcp

import "github.com/tenon/tenon/sdk"

// AccessRequests is the kind AccessRequest.
var AccessRequests = sdk.NewKind[AccessRequest]("clusters.openmcp.cloud/v1alpha1", "AccessRequest")

// AccessRequest asks for a kubeconfig with certain rights on a Cluster.
type AccessRequest struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     AccessSpec `json:"spec,omitzero"`
	Status   struct {
		Phase              string         `json:"phase"`
		ObservedGeneration int64          `json:"observedGeneration"`
		SecretRef          LocalReference `json:"secretRef,omitzero"`
		Conditions         sdk.Conditions `json:"conditions,omitzero"`
	} `json:"status,omitzero"`
}

// AccessSpec names a Cluster, and has one of Permissions, Token and OIDC.
type AccessSpec struct {
	ClusterRef  Reference    `json:"clusterRef,omitzero"`
	RequestRef  Reference    `json:"requestRef,omitzero"`
	Permissions []Permission `json:"permissions,omitzero"`
	Token       *Token       `json:"token,omitzero"`
	OIDC        *OIDC        `json:"oidc,omitzero"`
	TTL         string       `json:"ttl,omitzero"`
}

// Token is the rights of a ServiceAccount.
type Token struct {
	Permissions []Permission `json:"permissions,omitempty"`
	RoleRefs    []RoleRef    `json:"roleRefs,omitempty"`
}

// Permission is a role to create.
type Permission struct {
	Name                              string `json:"name,omitzero"`
	Namespace                         string `json:"namespace,omitzero"`
	DisableAutomaticNamespaceCreation bool   `json:"disableAutomaticNamespaceCreation,omitzero"`
	Rules                             []Rule `json:"rules"`
}

// OIDC is an OpenID Connect issuer with its users' rights.
type OIDC struct {
	Name           string       `json:"name"`
	Issuer         string       `json:"issuer"`
	ClientID       string       `json:"clientID"`
	ExtraScopes    []string     `json:"extraScopes,omitempty"`
	UsernameClaim  string       `json:"usernameClaim,omitzero"`
	GroupsClaim    string       `json:"groupsClaim,omitzero"`
	UsernamePrefix string       `json:"usernamePrefix,omitzero"`
	GroupsPrefix   string       `json:"groupsPrefix,omitzero"`
	RoleBindings   []Assignment `json:"roleBindings"`
	Roles          []Permission `json:"roles,omitempty"`
}

// Assignment gives each subject each role.
type Assignment struct {
	Subjects []Subject `json:"subjects"`
	RoleRefs []RoleRef `json:"roleRefs"`
}

// LocalReference names an object in the same namespace.
type LocalReference struct {
	Name string `json:"name"`
}
