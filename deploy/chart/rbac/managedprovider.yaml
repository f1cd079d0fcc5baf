---
# What Tenon needs on the hosting cluster to run plugin managedprovider.
# On the cluster of a kubeconfig Secret, the credentials need:
#   namespaces in the core group: get, list, watch, create, patch
#   secrets in the core group: get, list, watch, create, patch, delete
#   customresourcedefinitions in apiextensions.k8s.io: get, list, watch
#   components, repositories, resources in delivery.ocm.software: get, list, watch, create, patch, delete
# In a kcp workspace, the credentials need:
#   secrets in the core group: get, list, watch
#   customresourcedefinitions in apiextensions.k8s.io: get, list, watch
#   providers in providers.platform-mesh.io: get, list, watch, create, patch, delete
#   workspaces in tenancy.kcp.io: get, list, watch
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
