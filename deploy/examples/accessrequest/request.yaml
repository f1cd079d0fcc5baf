# The kubeconfig arrives in the Secret release.kubeconfig, and works for a day.
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: AccessRequest
metadata:
  name: release
  namespace: default
spec:
  clusterRef:
    name: staging
    namespace: default
  ttl: 24h
  token:
    permissions:
      - namespace: shop
        rules:
          - apiGroups: [apps]
            resources: [deployments]
            verbs: [get, patch]
    roleRefs:
      - kind: ClusterRole
        name: view
