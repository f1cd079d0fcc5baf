# Each gets an init Job and then a Deployment, in the namespace openmcp-system.
apiVersion: openmcp.cloud/v1alpha1
kind: ClusterProvider
metadata:
  name: metal
spec:
  image: registry.example.com/metal-provider:1.4.0
  imagePullSecrets:
    - name: registry
---
apiVersion: openmcp.cloud/v1alpha1
kind: ServiceProvider
metadata:
  name: databases
spec:
  image: registry.example.com/database-provider:2.0.1
  runReplicas: 2
  env:
    - name: REGION
      value: eu
---
apiVersion: openmcp.cloud/v1alpha1
kind: PlatformService
metadata:
  name: dns
spec:
  image: registry.example.com/dns-service:0.9.0
  metrics:
    disabled: true
