# What a cluster provider supplies: a profile, and the kubeconfig of the Cluster
# that the scheduler creates for this control plane.
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterProfile
metadata:
  name: small
spec:
  providerRef:
    name: tenon
  providerConfigRef:
    name: default
  supportedVersions:
    - version: 1.34.0
---
apiVersion: v1
kind: Secret
metadata:
  name: mcp-elzas762-kubeconfig
  namespace: default
stringData:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: admin
    contexts: [{name: admin, context: {cluster: mcp-elzas762, user: admin}}]
    clusters: [{name: mcp-elzas762, cluster: {server: "https://mcp-elzas762.example.com"}}]
    users: [{name: admin, user: {token: replace-me}}]
