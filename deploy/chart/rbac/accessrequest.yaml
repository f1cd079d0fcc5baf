---
# What Tenon needs on the hosting cluster to run plugin accessrequest.
# On the cluster of a kubeconfig Secret, the credentials need:
#   namespaces in the core group: get, list, watch, create, patch
#   serviceaccounts in the core group: get, list, watch, create, patch, delete
#   serviceaccounts/token in the core group: create
#   customresourcedefinitions in apiextensions.k8s.io: get, list, watch
#   openidconnects in authentication.gardener.cloud: get, list, watch, create, patch, delete
#   clusterrolebindings, rolebindings in rbac.authorization.k8s.io: get, list, watch, create, patch, delete
#   clusterroles, roles in rbac.authorization.k8s.io: get, list, watch, create, patch, delete, bind, escalate
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-accessrequest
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
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["accessrequests"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["accessrequests/status"]
  verbs: ["patch"]
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["clusterprofiles", "clusterrequests", "clusters"]
  verbs: ["get", "list", "watch"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  resourceNames: ["accessrequests.clusters.openmcp.cloud", "clusterprofiles.clusters.openmcp.cloud"]
  verbs: ["patch"]
