# What a provider's chart installs: the kinds that it accepts as an identity,
# and where such an identity names its Secret.
apiVersion: k0rdent.mirantis.com/v1beta1
kind: ProviderInterface
metadata:
  name: cluster-api-provider-azure
spec:
  description: Clusters on Azure
  clusterGVKs:
    - {group: infrastructure.cluster.x-k8s.io, version: v1beta1, kind: AzureCluster}
  clusterIdentities:
    - group: infrastructure.cluster.x-k8s.io
      version: v1beta1
      kind: AzureClusterIdentity
      references:
        - group: ""
          version: v1
          kind: Secret
          nameFieldPath: spec.clientSecret.name
          namespaceFieldPath: spec.clientSecret.namespace
    - {group: "", version: v1, kind: Secret}
