package kube

// Kubernetes' own kinds.
var (
	ConfigMap             = Kind{"v1", "ConfigMap", false}
	Event                 = Kind{"v1", "Event", false}
	Namespace             = Kind{"v1", "Namespace", true}
	Secret                = Kind{"v1", "Secret", false}
	Service               = Kind{"v1", "Service", false}
	ServiceAccount        = Kind{"v1", "ServiceAccount", false}
	PersistentVolumeClaim = Kind{"v1", "PersistentVolumeClaim", false}
	Deployment            = Kind{"apps/v1", "Deployment", false}
	Job                   = Kind{"batch/v1", "Job", false}
	Lease                 = Kind{"coordination.k8s.io/v1", "Lease", false}
	Role                  = Kind{"rbac.authorization.k8s.io/v1", "Role", false}
	RoleBinding           = Kind{"rbac.authorization.k8s.io/v1", "RoleBinding", false}
	ClusterRole           = Kind{"rbac.authorization.k8s.io/v1", "ClusterRole", true}
	ClusterRoleBinding    = Kind{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", true}
	CRD                   = Kind{"apiextensions.k8s.io/v1", "CustomResourceDefinition", true}
)

// Flux's and OCM's kinds.
var (
	OCIRepository  = Kind{"source.toolkit.fluxcd.io/v1", "OCIRepository", false}
	HelmRepository = Kind{"source.toolkit.fluxcd.io/v1", "HelmRepository", false}
	HelmRelease    = Kind{"helm.toolkit.fluxcd.io/v2", "HelmRelease", false}
	OCMRepository  = Kind{"delivery.ocm.software/v1alpha1", "Repository", false}
	OCMComponent   = Kind{"delivery.ocm.software/v1alpha1", "Component", false}
	OCMResource    = Kind{"delivery.ocm.software/v1alpha1", "Resource", false}
)

// The kinds of cert-manager, etcd-druid and kcp-operator.
var (
	Issuer      = Kind{"cert-manager.io/v1", "Issuer", false}
	Certificate = Kind{"cert-manager.io/v1", "Certificate", false}
	Etcd        = Kind{"druid.gardener.cloud/v1alpha1", "Etcd", false}
	RootShard   = Kind{"operator.kcp.io/v1alpha1", "RootShard", false}
	Shard       = Kind{"operator.kcp.io/v1alpha1", "Shard", false}
	FrontProxy  = Kind{"operator.kcp.io/v1alpha1", "FrontProxy", false}
	CacheServer = Kind{"operator.kcp.io/v1alpha1", "CacheServer", false}
	Kubeconfig  = Kind{"operator.kcp.io/v1alpha1", "Kubeconfig", false}
)

// kcp's kinds.
var (
	Workspace              = Kind{"tenancy.kcp.io/v1alpha1", "Workspace", true}
	WorkspaceType          = Kind{"tenancy.kcp.io/v1alpha1", "WorkspaceType", true}
	LogicalCluster         = Kind{"core.kcp.io/v1alpha1", "LogicalCluster", true}
	APIResourceSchema      = Kind{"apis.kcp.io/v1alpha1", "APIResourceSchema", true}
	APIExportEndpointSlice = Kind{"apis.kcp.io/v1alpha1", "APIExportEndpointSlice", true}
	APIExport              = Kind{"apis.kcp.io/v1alpha2", "APIExport", true}
	APIBinding             = Kind{"apis.kcp.io/v1alpha2", "APIBinding", true}
)

// k0rdent's kinds that no plugin defines.
var (
	Region            = Kind{"k0rdent.mirantis.com/v1beta1", "Region", true}
	Management        = Kind{"k0rdent.mirantis.com/v1beta1", "Management", true}
	ClusterDeployment = Kind{"k0rdent.mirantis.com/v1beta1", "ClusterDeployment", false}
	ClusterTemplate   = Kind{"k0rdent.mirantis.com/v1beta1", "ClusterTemplate", false}
)
