# The pipeline's TOML, without [http], which the chart adds. Give it with `--set-file config=orders.toml`.
config: ""

image:
  # Where you pushed the image that tools/deploy/Containerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Replicas share the source's partitions as one consumer group.
replicas: 1

# Names of Secrets that already exist. The chart holds no secret itself, since Helm stores its values in the clear.
secrets:
  # Each key becomes a file in /etc/weir/secrets, for `password_file`, `key_file` and the like.
  files: []
  # Each key becomes a variable, for `${NAME}`.
  variables: []

# More variables, such as WEIR_LOG, in a container's `env` form.
env: []

http:
  # "[::]" in an IPv6 cluster.
  address: 0.0.0.0
  port: 9464

# The memory limit leaves room above `engine.memory`, which is 256MiB by default.
resources:
  requests:
    cpu: "1"
    memory: 512Mi
  limits:
    memory: 512Mi

# Longer than `engine.drain_timeout`, so that a stop commits what it has delivered.
terminationGracePeriodSeconds: 40

# For a cloud identity, such as the role that `aws-msk-iam` logs in with.
serviceAccountName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # This profile refuses io_uring, so Weir uses epoll. A Localhost profile can allow it.
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  # A Prometheus rule file. It covers every pipeline, so give it to one release:
  # `--set-file prometheusRule.file=tools/deploy/monitoring/alerts.yml`.
  file: ""
  labels: {}
