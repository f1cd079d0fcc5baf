# team-a, and any namespace labelled cloud=azure, gets the Credential with
# copies of its identity and Secret.
apiVersion: k0rdent.mirantis.com/v1beta1
kind: AccessManagement
metadata:
  name: kcm
spec:
  accessRules:
    - targetNamespaces:
        list: [team-a]
      resources:
        - {kind: Credential, names: [azure]}
    - targetNamespaces:
        stringSelector: cloud=azure
      resources:
        - {kind: Credential, names: [azure]}
