---
# What Tenon needs on the hosting cluster to run plugin scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-scheduler
rules:
- apiGroups: [""]
  resources: ["events"]
  verbs: ["create", "patch"]
- apiGroups: [""]
  resources: ["namespaces"]
  verbs: ["get", "list", "watch"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  verbs: ["get", "list", "watch", "create"]
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["clusterrequests"]
  verbs: ["get", "list", "watch", "create", "patch"]
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["clusterrequests/status"]
  verbs: ["patch"]
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["clusters"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  resourceNames: ["clusterrequests.clusters.openmcp.cloud", "clusters.clusters.openmcp.cloud"]
  verbs: ["patch"]
