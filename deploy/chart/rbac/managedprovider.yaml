---
# What Tenon needs on the hosting cluster to run plugin managedprovider.
# On the cluster of a kubeconfig Secret, the credentials need:
#   get, list, watch, create, patch, delete: Secret in the core group
#   get, list, watch, create, patch: Namespace in the core group
#   get, list, watch, create, patch, delete: Repository, Component, Resource in delivery.ocm.software
# In a kcp workspace, the credentials need:
#   get, list, watch, create, patch, delete: Provider in providers.platform-mesh.io
#   get, list, watch: Secret in the core group
#   get, list, watch: Workspace in tenancy.kcp.io, in the workspace above
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-managedprovider
rules:
- apiGroups: [""]
  resources: ["events"]
  verbs: ["create", "patch"]
- apiGroups: [""]
  resources: ["namespaces"]
  verbs: ["get", "list", "watch"]
- apiGroups: [""]
  resources: ["secrets"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  verbs: ["get", "list", "watch", "create"]
- apiGroups: ["core.platform-mesh.io"]
  resources: ["platformmeshes"]
  verbs: ["get", "list", "watch"]
- apiGroups: ["delivery.ocm.software"]
  resources: ["components", "repositories", "resources"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["helm.toolkit.fluxcd.io"]
  resources: ["helmreleases"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["providers.platform-mesh.io"]
  resources: ["managedproviders"]
  verbs: ["get", "list", "watch", "patch"]
- apiGroups: ["providers.platform-mesh.io"]
  resources: ["managedproviders/status"]
  verbs: ["patch"]
- apiGroups: ["source.toolkit.fluxcd.io"]
  resources: ["helmrepositories", "ocirepositories"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  resourceNames: ["managedproviders.providers.platform-mesh.io"]
  verbs: ["patch"]
