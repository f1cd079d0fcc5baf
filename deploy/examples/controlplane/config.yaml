scheduler:
  purposeMappings:
    mcp:
      template:
        metadata:
          namespace: default
        spec:
          profile: small
          tenancy: Exclusive
