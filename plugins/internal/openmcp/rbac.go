package openmcp

import "github.com/tenon/tenon/sdk"

// RBACGroup is the API group of roles, bindings, users and groups.
const RBACGroup = "rbac.authorization.k8s.io"

// ServiceAccounts is the kind ServiceAccount.
var ServiceAccounts = sdk.NewKind[sdk.Object]("v1", "ServiceAccount")

var (
	roles               = sdk.NewKind[role](RBACGroup+"/v1", "Role")
	clusterRoles        = sdk.NewKind[role](RBACGroup+"/v1", "ClusterRole")
	roleBindings        = sdk.NewKind[binding](RBACGroup+"/v1", "RoleBinding")
	clusterRoleBindings = sdk.NewKind[binding](RBACGroup+"/v1", "ClusterRoleBinding")
)

// Rule is a Kubernetes PolicyRule.
type Rule struct {
	APIGroups       []string `json:"apiGroups,omitempty"`
	Resources       []string `json:"resources,omitempty"`
	ResourceNames   []string `json:"resourceNames,omitempty"`
	NonResourceURLs []string `json:"nonResourceURLs,omitempty"`
	Verbs           []string `json:"verbs"`
}

// Subject is a User, Group or ServiceAccount.
type Subject struct {
	APIGroup  string `json:"apiGroup,omitzero"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitzero"`
}

// Account is the Subject for a ServiceAccount.
func Account(namespace, name string) Subject {
	return Subject{Kind: "ServiceAccount", Namespace: namespace, Name: name}
}

// RoleRef names a role and the namespace where it applies, if only in one.
type RoleRef struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitzero"`
}

type role struct {
	sdk.Meta `json:"metadata,omitzero"`
	Rules    []Rule `json:"rules,omitempty"`
}

type binding struct {
	sdk.Meta `json:"metadata,omitzero"`
	RoleRef  Subject   `json:"roleRef"` // the two have the same fields
	Subjects []Subject `json:"subjects,omitempty"`
}

// RBAC declares roles and bindings on one target, with the same labels.
type RBAC struct {
	Target sdk.Target
	Labels map[string]string
}

// Role declares a Role or, without a namespace, a ClusterRole.
func (r RBAC) Role(c *sdk.Context, namespace, name string, rules []Rule) (RoleRef, sdk.Awaitable) {
	kind := roles
	if namespace == "" {
		kind = clusterRoles
	}
	declared := kind.Named(namespace, name).On(r.Target).Apply(c, role{sdk.Meta{Labels: r.Labels}, rules})
	return RoleRef{kind.Kind, name, namespace}, declared.Exists()
}

// Bind declares a binding where the role applies.
func (r RBAC) Bind(c *sdk.Context, name string, to RoleRef, subjects ...Subject) sdk.Awaitable {
	kind := roleBindings
	if to.Namespace == "" {
		kind = clusterRoleBindings
	}
	fields := binding{sdk.Meta{Labels: r.Labels}, Subject{APIGroup: RBACGroup, Kind: to.Kind, Name: to.Name}, subjects}
	return kind.Named(to.Namespace, name).On(r.Target).Apply(c, fields, sdk.Recreate).Exists()
}
