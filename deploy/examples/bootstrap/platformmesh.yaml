# kcp with one shard, the platform's workspaces, and kubeconfigs for two
# operators. cert-manager, etcd-druid and kcp-operator must be running.
apiVersion: v1
kind: Namespace
metadata:
  name: platform-mesh-system
---
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: platform-mesh
  namespace: platform-mesh-system
spec:
  exposure:
    baseDomain: portal.localhost
  values:
    infra:
      values:
        kcp:
          external:
            hostname: "kcp.api.{{ .baseDomain }}"
