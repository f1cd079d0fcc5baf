# The providers that both clusters have.
apiVersion: k0rdent.mirantis.com/v1beta1
kind: ProviderInterface
metadata: {name: cluster-api-provider-aws}
spec:
  clusterIdentities:
    - group: infrastructure.cluster.x-k8s.io
      version: v1beta2
      kind: AWSClusterStaticIdentity
      references:
        - {group: "", version: v1, kind: Secret, nameFieldPath: spec.secretRef}
---
apiVersion: k0rdent.mirantis.com/v1beta1
kind: ProviderInterface
metadata: {name: roles}
spec:
  clusterIdentities:
    - group: example.com
      version: v1
      kind: RoleIdentity
      references:
        - {group: infrastructure.cluster.x-k8s.io, version: v1beta1, kind: AzureClusterIdentity, nameFieldPath: spec.source.name, namespaceFieldPath: spec.source.namespace}
    - group: example.com
      version: v1
      kind: LinkedIdentity
      references:
        - {group: example.com, version: v1, kind: LinkedIdentity, nameFieldPath: spec.next}
