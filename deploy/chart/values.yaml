# docs/kubernetes.md explains the installation. A value that ends in Secret names a Secret that you
# create, with the keys given here. The chart stores no secret itself.

image:
  # Required. Build it from deploy/Dockerfile.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

blobs:
  # Required: an s3://, gs:// or azblob:// URL.
  url: ""
  # Its keys become variables of the three stages, such as AWS_ACCESS_KEY_ID.
  credentialsSecret: ""
  # For workload identity instead. Only the three stages use this ServiceAccount.
  serviceAccountAnnotations: {}

nats:
  url: nats://nats:4222
  replicas: 3
  ledgerSize: 4GiB
  queueSize: 512MiB
  user: statemill
  # Key: password.
  passwordSecret: statemill-nats
  # Key: nats.creds. It takes the place of the user and password.
  credsSecret: ""
  # Key: ca.crt. It turns TLS on.
  caSecret: ""
  # Keys: tls.crt and tls.key, for a server that wants a client certificate.
  certSecret: ""

platform:
  address: https://app.terraform.io
  # Key: token. Only publish gets the one that writes.
  writeTokenSecret: ""
  # Key: token. For ingest's watch and hook, and the backfill Job.
  readTokenSecret: ""

# Key: ca.crt. Further authorities to trust, as for Terraform Enterprise.
caSecret: ""
# An OTLP collector's URL, such as http://collector:4318, turns traces on.
tracesEndpoint: ""

ingest:
  # Key: token.
  adminTokenSecret: statemill-admin
  # Key: token. It signs the platform's run notifications.
  hookSecret: ""
  # The platform's workspaces to follow, such as acme/*.
  watch: []
  replicas: 2
  # Above replicas, this turns autoscaling on.
  maxReplicas: 6
  # Further variables, such as STATEMILL_MAX_STATE_SIZE.
  env: {}
  # Room in /tmp for the large states that are under way.
  tmpSize: 4Gi
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

render:
  replicas: 2
  maxReplicas: 10
  env: {}
  tmpSize: 4Gi
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {cpu: "2", memory: 4Gi}

publish:
  # The workspaces to publish, such as acme/*.
  workspaces: []
  # The platform's rate limit bounds them together, so more replicas add no speed.
  replicas: 2
  env: {}
  tmpSize: 64Mi
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

autoscaling:
  cpuPercent: 70
  # Scales render on its backlog instead of on CPU. It needs KEDA.
  keda:
    enabled: false
    # KEDA asks each NATS node, so this must be the headless Service (default: nats-headless in this namespace).
    natsMonitor: ""
    account: $G
    # Waiting jobs for each replica.
    liveJobs: 20
    historyJobs: 500

# Fetches the schemas that stored versions lack. It runs the providers that it downloads.
schemaFetch:
  enabled: false
  schedule: "*/5 * * * *"
  # Key: token. A statemill token with the schemas role.
  tokenSecret: ""
  # Further arguments, such as [--allow, acme/*].
  args: []
  env: {}
  tmpSize: 2Gi
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 2Gi}

backfill:
  # What follows `statemill backfill`, such as [platform, acme, --wait]. With none, there is no Job.
  args: []
  # Key: token. A statemill token with the write role.
  tokenSecret: ""
  # Its keys become variables, for a bucket as the source.
  credentialsSecret: ""
  env: {}
  tmpSize: 4Gi
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

ingress:
  # With no host, there is no Ingress.
  host: ""
  className: ""
  # Keys: tls.crt and tls.key. Required with a host, since state and tokens pass through.
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Who may call ingest, besides this release's jobs. Add your ingress controller.
  clients:
    - podSelector: {}
  # Who may scrape. Ingest serves its metrics and its API on one port.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # What the stages may reach, besides DNS: NATS, the blob store and the platform.
  stageEgress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: nats}
      ports: [{port: 4222}]
    - ports: [{port: 443}]
  # What the jobs may reach, besides DNS and ingest: registries and the sources of a backfill.
  jobEgress:
    - ports: [{port: 443}]

monitoring:
  # A PodMonitor and a PrometheusRule. They need the Prometheus Operator.
  prometheus: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which your Prometheus selects the first two.
  labels: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
