# Everything that can run on loopback.
blobs: {credentialsSecret: bucket}
platform: {writeTokenSecret: platform-write, readTokenSecret: platform-read}
caSecret: authorities
ingest:
  hookSecret: hook
  watch: [acme/followed, acme/other]
  env: {STATEMILL_MAX_STATE_SIZE: 100000000}
publish:
  workspaces: [acme/prod, acme/absent]
autoscaling:
  keda: {enabled: true}
schemaFetch: {enabled: true, tokenSecret: schemas}
backfill:
  args: [platform, acme/old, --wait]
  tokenSecret: backfill
ingress: {host: statemill.example, tlsSecret: statemill-tls, className: nginx}
monitoring: {prometheus: true, dashboard: true, labels: {release: prometheus}}
podLabels: {team: infra}
