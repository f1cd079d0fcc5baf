---
# What Tenon needs on the hosting cluster to run plugin bootstrap.
# In a kcp workspace, the credentials need:
#   customresourcedefinitions in apiextensions.k8s.io: get, list, watch
#   apibindings, apiexports in apis.kcp.io: get, list, watch, create, patch, delete
#   apiexportendpointslices, apiresourceschemas in apis.kcp.io: get, list, watch, create, patch
#   clusterroles in rbac.authorization.k8s.io: get, list, watch, create, patch, delete, escalate
#   workspaces, workspacetypes in tenancy.kcp.io: get, list, watch, create, patch, delete
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-bootstrap
rules:
- apiGroups: [""]
  resources: ["events", "namespaces"]
  verbs: ["create", "patch"]
- apiGroups: [""]
  resources: ["secrets"]
  verbs: ["create", "patch", "delete"]
- apiGroups: ["*"]
  resources: ["*"]
  verbs: ["get", "list", "watch"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  verbs: ["create"]
- apiGroups: ["cert-manager.io"]
  resources: ["certificates", "issuers"]
  verbs: ["create", "patch", "delete"]
- apiGroups: ["core.platform-mesh.io"]
  resources: ["platformmeshes", "platformmeshes/status"]
  verbs: ["patch"]
- apiGroups: ["druid.gardener.cloud"]
  resources: ["etcds"]
  verbs: ["create", "patch", "delete"]
- apiGroups: ["operator.kcp.io"]
  resources: ["cacheservers", "frontproxies", "kubeconfigs", "rootshards", "shards"]
  verbs: ["create", "patch", "delete"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  resourceNames: ["platformmeshes.core.platform-mesh.io"]
  verbs: ["patch"]
