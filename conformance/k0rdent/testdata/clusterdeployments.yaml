# A stand-in for k0rdent's CRD. As there, conditions are keyed by type, so that
# several controllers can each have their own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterdeployments.k0rdent.mirantis.com}
spec:
  group: k0rdent.mirantis.com
  scope: Namespaced
  names: {kind: ClusterDeployment, plural: clusterdeployments}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [type]
                    properties: {type: {type: string}}
