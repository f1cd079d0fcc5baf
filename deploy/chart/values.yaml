image:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  repository: tenon
  # The default is the chart's appVersion. It may end in @DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The shipped plugins to run. Each is granted the ClusterRole in rbac/NAME.yaml.
plugins: [scheduler]

# The host's configuration: a key for each plugin, and "connections".
config: {}

# Rego and data files to add to the built-in policies, by file name.
policies: {}

pluginObjects:
  # Serve the kinds Plugin and Policy.
  enabled: true
  # The ServiceAccounts that Plugins may act as, each {namespace, name}.
  serviceAccounts: []

rbac:
  create: true
  # Further cluster-wide rules, such as for the kinds that policies read.
  extraRules: []

serviceAccount:
  annotations: {}

# One replica leads, and the others are warm standbys.
replicas: 2
# Reconcile only the parents labelled tenon.dev/shard with this value.
shard: ""
# Passes at a time. 0 leaves it to the host.
workers: 0
# How long a restore may take, and how long a hold outlasts its rule. Empty leaves them to the host: 1h and 10s.
restoreWait: ""
policyGrace: ""
log:
  format: json
  level: info

resources:
  requests: {cpu: 100m, memory: 512Mi}
  limits: {memory: 2Gi}
# For compiled and pulled plugins.
cache:
  sizeLimit: 4Gi

podDisruptionBudget:
  enabled: true
# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

# On OpenShift, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
