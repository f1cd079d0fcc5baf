# The platform keeps one identity, its Secret and a Credential in the system
# namespace. On a cluster, the identity needs the Azure provider's CRD.
apiVersion: v1
kind: Namespace
metadata:
  name: kcm-system
---
apiVersion: v1
kind: Secret
metadata:
  name: azure-password
  namespace: kcm-system
stringData:
  clientSecret: replace-me
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureClusterIdentity
metadata:
  name: azure
  namespace: kcm-system
spec:
  type: ServicePrincipal
  clientID: example-client
  tenantID: example-tenant
  clientSecret: {name: azure-password, namespace: kcm-system}
---
apiVersion: k0rdent.mirantis.com/v1beta1
kind: Credential
metadata:
  name: azure
  namespace: kcm-system
spec:
  description: The shared Azure subscription
  identityRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureClusterIdentity
    name: azure
    namespace: kcm-system
