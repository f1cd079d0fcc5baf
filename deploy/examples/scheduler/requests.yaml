# One request gets a cluster of its own. The other four fill one shared cluster and start a second.
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterRequest
metadata:
  name: control-plane
  namespace: default
spec:
  purpose: mcp
---
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterRequest
metadata:
  name: billing
  namespace: default
spec:
  purpose: workload
---
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterRequest
metadata:
  name: search
  namespace: default
spec:
  purpose: workload
---
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterRequest
metadata:
  name: shop
  namespace: default
spec:
  purpose: workload
---
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterRequest
metadata:
  name: wiki
  namespace: default
spec:
  purpose: workload
