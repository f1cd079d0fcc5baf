# The kubeconfig arrives in the Secret token-ci.shop.kubeconfig.
apiVersion: core.openmcp.cloud/v2alpha1
kind: ManagedControlPlane
metadata:
  name: shop
  namespace: default
spec:
  iam:
    tokens:
      - name: ci
        roleRefs:
          - kind: ClusterRole
            name: edit
