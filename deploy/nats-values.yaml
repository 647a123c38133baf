# Values for the official NATS chart, version 1.x or later, installed under the name nats. docs/kubernetes.md has the commands.
config:
  cluster:
    enabled: true
    replicas: 3
    merge:
      # Whoever joins the cluster can read and write every stream, so the route port needs a password too.
      authorization:
        user: route
        password: << $NATS_CLUSTER_PASSWORD >>
      # NATS expands a variable only if it is a whole value, so each URL is one.
      routes: [<< $NATS_ROUTE_0 >>, << $NATS_ROUTE_1 >>, << $NATS_ROUTE_2 >>]
  jetstream:
    enabled: true
    fileStore:
      pvc:
        size: 20Gi
      # statemill's streams reserve 6.25 GiB by default. Raft's logs need room outside this limit.
      maxSize: 16Gi
    merge:
      # By default NATS syncs every two minutes, and a power cut loses writes that it has acknowledged.
      sync_interval: always
      # Persist events hold state. To encrypt the files, add a random jetstream-key to the Secret, and
      # uncomment this and NATS_JETSTREAM_KEY. docs/encryption.md says more.
      # key: << $NATS_JETSTREAM_KEY >>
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
    # NATS_JETSTREAM_KEY:
    #   valueFrom:
    #     secretKeyRef: {name: statemill-nats, key: jetstream-key}
    # The chart sorts these by name, and Kubernetes expands only a variable that comes earlier.
    NATS_CLUSTER_PASSWORD:
      valueFrom:
        secretKeyRef: {name: statemill-nats, key: route-password}
    NATS_ROUTE_0: nats://route:$(NATS_CLUSTER_PASSWORD)@nats-0.nats-headless:6222
    NATS_ROUTE_1: nats://route:$(NATS_CLUSTER_PASSWORD)@nats-1.nats-headless:6222
    NATS_ROUTE_2: nats://route:$(NATS_CLUSTER_PASSWORD)@nats-2.nats-headless:6222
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

extraResources:
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: nats}
    spec:
      podSelector: &nodes
        matchLabels: {app.kubernetes.io/instance: nats, app.kubernetes.io/component: nats}
      policyTypes: [Ingress]
      ingress:
        - ports: [{port: 6222}]
          from: [{podSelector: *nodes}]
        # Clients need the password. KEDA reads the monitoring port, which shows no message.
        - ports: [{port: 4222}, {port: 8222}]
