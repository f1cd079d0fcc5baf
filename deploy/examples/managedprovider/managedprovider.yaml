# Once the PlatformMesh beside it is Ready, this gets a workspace in kcp, the
# Secret my-service-provider-kubeconfig, and a HelmRelease of the chart.
apiVersion: providers.platform-mesh.io/v1alpha1
kind: ManagedProvider
metadata:
  name: my-service
  namespace: platform-mesh-system
spec:
  platformMeshRef:
    name: platform-mesh
  runtimeDeployments:
  - flux:
      registry: ghcr.io/my-org/charts
      chart: my-service-operator
      version: "1.0.0"
