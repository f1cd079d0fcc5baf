---
# What Tenon needs on the hosting cluster to run plugin controlplane.
# If the configuration's "onboarding" puts each ManagedControlPlane elsewhere, the credentials there need these rules.
# If the configuration's "onboarding" puts each ManagedControlPlaneV2 elsewhere, the credentials there need these rules.
# If the configuration's "onboarding" puts each ControlPlane elsewhere, the credentials there need these rules.
# RBAC has no patterns, so "*" stands for * in *.*: narrow it if you can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-plugin-controlplane
rules:
- apiGroups: [""]
  resources: ["events", "namespaces", "secrets"]
  verbs: ["create", "patch"]
- apiGroups: ["*"]
  resources: ["*"]
  verbs: ["get", "list", "watch", "delete"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  verbs: ["create"]
- apiGroups: ["clusters.openmcp.cloud"]
  resources: ["accessrequests", "clusterrequests"]
  verbs: ["create", "patch"]
- apiGroups: ["core.open-control-plane.io"]
  resources: ["controlplanes"]
  verbs: ["create", "patch"]
- apiGroups: ["core.open-control-plane.io"]
  resources: ["controlplanes/status"]
  verbs: ["patch"]
- apiGroups: ["core.openmcp.cloud"]
  resources: ["managedcontrolplanes", "managedcontrolplanev2s"]
  verbs: ["create", "patch"]
- apiGroups: ["core.openmcp.cloud"]
  resources: ["managedcontrolplanes/status", "managedcontrolplanev2s/status"]
  verbs: ["patch"]
- apiGroups: ["apiextensions.k8s.io"]
  resources: ["customresourcedefinitions"]
  resourceNames: ["controlplanes.core.open-control-plane.io", "managedcontrolplanes.core.openmcp.cloud", "managedcontrolplanev2s.core.openmcp.cloud"]
  verbs: ["patch"]
