# Keeps the wish of "kubectl delete --cascade=orphan" for a host that is down or slow.
# When the garbage collector takes its finalizer off a parent, this notes that it was there.
# It needs Kubernetes 1.36 or later, on each cluster that has parents.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: orphan.tenon.dev
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}
  matchConditions:
  - name: orphaned
    expression: "'orphan' in oldObject.metadata.?finalizers.orValue([]) && has(oldObject.metadata.deletionTimestamp)"
  - name: parent
    expression: "object.metadata.?annotations.orValue({}).exists(key, key.startsWith('tenon.dev/inventory.'))"
  # It sees every kind, so a fault in it must not stop anyone's updates.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '[JSONPatch{op: "add", path: "/metadata/annotations/tenon.dev~1orphan", value: "true"}]'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: orphan.tenon.dev
spec:
  policyName: orphan.tenon.dev
