---
# What Tenon needs on the hosting cluster to run plugin bootstrap.
# In a kcp workspace, the credentials need:
#   get, list, watch, create, patch, delete: Workspace, WorkspaceType in tenancy.kcp.io
#   get, list, watch, create, patch, delete: APIExport, APIBinding in apis.kcp.io
#   get, list, watch, create, patch: APIResourceSchema, APIExportEndpointSlice in apis.kcp.io
#   get, list, watch, create, patch, bind, escalate, delete: ClusterRole in rbac.authorization.k8s.io
#   get, list, watch: Workspace in tenancy.kcp.io, in the workspace above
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
