# The host's configuration: pass it with --config. It is no Kubernetes object.
scheduler:
  purposeMappings:
    # Each control plane gets a cluster of its own.
    mcp:
      template:
        metadata:
          namespace: default
        spec:
          profile: small
          tenancy: Exclusive
    # Workloads share clusters, three to each.
    workload:
      tenancyCount: 3
      template:
        metadata:
          namespace: default
          labels:
            example.com/region: eu
        spec:
          profile: large
          tenancy: Shared
