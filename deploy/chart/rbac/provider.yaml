---
# What Tenon needs on the hosting cluster to run plugin provider.
# If the configuration's "kcp" puts each Provider elsewhere, the credentials there need these rules.
# In a kcp workspace, the credentials need:
#   get, list, watch, create, patch, delete: Workspace in tenancy.kcp.io
#   get, list, watch, create, patch, bind, escalate, delete: ClusterRoleBinding in rbac.authorization.k8s.io
#   get, list, watch, create, patch, delete: ServiceAccount, Secret in the core group
#   get, list, watch, create, patch: Namespace in the core group
#   get, list, watch: Workspace in tenancy.kcp.io, in the workspace above
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-provider
rules:
- apiGroups: [""]
  resources: ["events"]
  verbs: ["create", "patch"]
- apiGroups: [""]
  resources: ["namespaces", "secrets"]
  verbs: ["get", "list", "watch"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  verbs: ["get", "list", "watch"]
- apiGroups: ["providers.platform-mesh.io"]
  resources: ["providers"]
  verbs: ["get", "list", "watch", "patch"]
- apiGroups: ["providers.platform-mesh.io"]
  resources: ["providers/status"]
  verbs: ["patch"]
