# A cluster that exists already. Its profile routes requests to Tenon.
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
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: Cluster
metadata:
  name: staging
  namespace: default
spec:
  profile: small
  tenancy: Shared
---
apiVersion: v1
kind: Secret
metadata:
  name: staging-kubeconfig
  namespace: default
stringData:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: admin
    contexts: [{name: admin, context: {cluster: staging, user: admin}}]
    clusters: [{name: staging, cluster: {server: "https://staging.example.com"}}]
    users: [{name: admin, user: {token: replace-me}}]
