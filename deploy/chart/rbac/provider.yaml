---
# What Tenon needs on the hosting cluster to run plugin provider.
# If the configuration's "kcp" puts each Provider elsewhere, the credentials there need these rules.
# In a kcp workspace, the credentials need:
#   namespaces in the core group: get, list, watch, create, patch
#   secrets, serviceaccounts in the core group: get, list, watch, create, patch, delete
#   customresourcedefinitions in apiextensions.k8s.io: get, list, watch
#   clusterrolebindings in rbac.authorization.k8s.io: get, list, watch, create, patch, delete
#   clusterroles in rbac.authorization.k8s.io: bind
#   workspaces in tenancy.kcp.io: get, list, watch, create, patch, delete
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
