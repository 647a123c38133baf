# Everything that can run on loopback.
blobs: {credentialsSecret: bucket}
platform: {writeTokenSecret: platform-write, readTokenSecret: platform-read}
caSecret: authorities
ingest:
  hookSecret: hook
  watch: [acme/followed, acme/other]
  watchBuckets: ["s3://acme-state?region=us-east-1"]
  watchOrg: acme
  watchMap: ['^envs/(\w{1,8})/"\$(x)"\.state$=app-$1']
  watchInterval: 5s
  env: {STATEMILL_MAX_STATE_SIZE: 100000000}
publish:
  workspaces: [acme/prod, acme/absent]
autoscaling:
  keda: {enabled: true}
schemaFetch:
  args: [--mirror, /mirror]
backfill:
  args: [platform, acme/old, --wait]
  tokenSecret: backfill
retention: {enabled: true, workspaces: "acme/*", age: 90d, tokenSecret: retention}
ingress: {host: statemill.example, tlsSecret: statemill-tls, className: nginx}
monitoring: {prometheus: true, dashboard: true, labels: {release: prometheus}}
podLabels: {team: infra}
encryption: {keySecret: key}
signIn:
  issuer: https://127.0.0.1:1
  clientID: statemill
  clientSecret: sign-in
  groups: {platform: ["*"], "cn=a;b,ou=$(x)": [acme/a, acme/b]}
  sessionLength: 1h
