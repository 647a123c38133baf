# Values for the official NATS chart, version 1.x or later. docs/kubernetes.md has the commands.
config:
  cluster:
    enabled: true
    replicas: 3
  jetstream:
    enabled: true
    fileStore:
      pvc:
        size: 20Gi
      # statemill's streams reserve 6 GiB by default. Raft's logs need room outside this limit.
      maxSize: 16Gi
    merge:
      # By default NATS syncs every two minutes, and a power cut loses writes that it has acknowledged.
      sync_interval: always
  merge:
    # The largest persist event that can come through NATS.
    max_payload: << 8MB >>
    authorization:
      user: statemill
      password: << $NATS_PASSWORD >>

container:
  image:
    tag: 2.15.3-alpine
  env:
    NATS_PASSWORD:
      valueFrom:
        secretKeyRef: {name: statemill-nats, key: password}
    GOMEMLIMIT: 1800MiB
  merge:
    resources:
      requests: {cpu: 500m, memory: 2Gi}
      limits: {memory: 2Gi}

podTemplate:
  # Each node runs on its own machine, so that one failure cannot take two copies of a stream.
  topologySpreadConstraints:
    kubernetes.io/hostname:
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule

natsBox:
  enabled: false
