image:
  repository: ""  # required: where you pushed the image built from deploy/Dockerfile
  tag: ""         # the chart's appVersion by default
  pullPolicy: IfNotPresent
imagePullSecrets: []

bootstrap: ""  # required: Kafka's host:port, comma-separated
registry: ""   # the schema registry's URL; needed by contracts with `wire: confluent`
namespace: enforcer  # the prefix of the enforcer's own topics, groups and transactional ids
createTopics: false
consoleUrl: ""  # where people reach the console; alerts link to it

replicas: 2
workers: 1  # relay processes in each pod; give each a core

# Give `files`, `configMaps` or both. Changed contents take effect without a restart.
contracts:
  # Relative path to text. deploy/helm/contract_values.py makes this from a directory.
  files: {}
  # ConfigMaps of your own, say one per producing team. Each becomes one contracts directory.
  # A key can't hold a slash, so `items` places the files that live in subdirectories.
  configMaps: []
  #  - name: orders-contract
  #    items: [{key: contract.yaml, path: contract.yaml}, {key: 1.0.0.avsc, path: history/1.0.0.avsc}]

# The chart never holds a secret. Each entry is {name: SECRET, key: KEY} of an existing Secret.
secrets:
  registryAuth: {}   # user:password
  registryToken: {}  # a bearer token
  registryOauth: {}  # id:secret; put --registry-oauth-url in extraArgs
  maskKey: {}        # 16 bytes or more; for `mask: hash`, and stream rules on pii
  consoleToken: {}   # without it the console's pages stay closed
  kafkaConfig: {}    # a file of librdkafka properties; the Secret's other keys (certificates)
                     # appear beside it, in /etc/enforcer/kafka
# Secrets whose keys become variables, for the ${NAME}s in teams.yaml.
envFromSecrets: []
extraEnv: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

# No CPU limit: throttling stretches transactions, and consumers wait for them.
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 512Mi}

terminationGracePeriodSeconds: 60

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceMonitor:
  enabled: false  # needs the Prometheus Operator
  interval: 15s
  labels: {}

# Needs KEDA, and a Prometheus that scrapes these pods. Replicas beyond the partition count idle.
autoscaling:
  enabled: false
  prometheusUrl: ""
  minReplicas: 2
  maxReplicas: 6
  lagPerReplica: 50000

serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
