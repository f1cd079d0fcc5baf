package main

import "github.com/tenon/tenon/sdk"

const rbacGroup = "rbac.authorization.k8s.io"

var (
	workspaces          = sdk.NewKind[workspace]("tenancy.kcp.io/v1alpha1", "Workspace")
	serviceAccounts     = sdk.NewKind[sdk.Object]("v1", "ServiceAccount")
	clusterRoleBindings = sdk.NewKind[clusterRoleBinding](rbacGroup+"/v1", "ClusterRoleBinding")
)

type workspace struct {
	Spec struct {
		Type struct {
			Name string `json:"name"`
			Path string `json:"path"`
		} `json:"type"`
		// Cluster is kcp's to set.
		Cluster string `json:"cluster,omitzero"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status,omitzero"`
}

type clusterRoleBinding struct {
	RoleRef  reference   `json:"roleRef"`
	Subjects []reference `json:"subjects"`
}

type reference struct {
	APIGroup  string `json:"apiGroup,omitzero"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name"`
}
