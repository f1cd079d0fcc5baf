---
# What Tenon needs on the hosting cluster to run plugin providerinterface.
# RBAC has no patterns, so "*" stands for * in *.*: narrow it if you can.
# On the cluster of a kubeconfig Secret, the credentials need:
#   * in *: get, list, watch, create, patch, delete
#   clusterroles, roles in rbac.authorization.k8s.io: bind, escalate
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-providerinterface
rules:
- apiGroups: ["*"]
  resources: ["*"]
  verbs: ["get", "list", "watch", "create", "patch", "delete"]
- apiGroups: ["rbac.authorization.k8s.io"]
  resources: ["clusterroles", "roles"]
  verbs: ["bind", "escalate"]
