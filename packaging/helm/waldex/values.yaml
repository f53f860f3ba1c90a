# docs/kubernetes.md takes you through an installation.

# The text of waldex.yaml, without `cluster`: --set-file config=waldex.yaml
# It is kept in a ConfigMap, so write ${NAME} for each password.
config: ""

# 1 or 3.
members: 3

image:
  # Where you pushed what `make image` wrote.
  repository: ""
  # The chart's appVersion if empty. A digest may follow it: 0.2.0@sha256:…
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The members' environment and further files, as in a pod's spec. The job that applies definitions gets the environment too.
env: []
envFrom: []
volumes: []
volumeMounts: []

# Name both Secrets, or turn certManager on.
tls:
  # Has ca.crt, and POD.crt and POD.key for each member.
  membersSecret: ""
  # Has ca.crt, tls.crt and tls.key of an operator. The jobs use it.
  operatorSecret: ""
  # Has cert-manager make a CA for this release alone, and the certificates.
  certManager: false

# Each member's volume. Kubernetes lets no upgrade change these.
storage:
  size: 20Gi
  # The default class if empty.
  className: ""

apply:
  # Whether a job runs `waldex apply` after each install, upgrade and rollback.
  enabled: true
  # Its flags, such as --prune, --force, --no-swap or --no-wait.
  flags: []

# Needs the Prometheus Operator.
monitoring:
  enabled: false
  # Those by which your Prometheus selects PodMonitors and PrometheusRules.
  labels: {}

resources:
  requests: {cpu: 100m, memory: 384Mi}
  limits: {memory: 1Gi}

# With `required`, each member needs a node of its own. `preferred` lets them share one.
antiAffinity: required
nodeAffinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

# A member that has restarted has a new address. The next one waits until DNS caches have dropped the old one.
minReadySeconds: 30

# An existing account for the members, as for an AWS role.
serviceAccountName: ""
podAnnotations: {}
podLabels: {}

# Set the three ids to null where the platform assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each start makes the data readable by the group.
  fsGroupChangePolicy: OnRootMismatch
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
