{{- $platform := .Values.platform }}
{{- $nats := .Values.nats }}
{{- $ingest := .Values.ingest }}
{{- if not (regexMatch "^(s3|gs|azblob)://" .Values.blobs.url) }}
{{- fail "set blobs.url to an s3://, gs:// or azblob:// URL: pods share no folder" }}
{{- end }}
{{- if and $platform.writeTokenSecret (eq $platform.writeTokenSecret $platform.readTokenSecret) }}
{{- fail "platform.readTokenSecret must be another Secret than platform.writeTokenSecret: only publish may hold a token that writes" }}
{{- end }}
{{- if and .Values.publish.workspaces (not $platform.writeTokenSecret) }}
{{- fail "publish.workspaces needs platform.writeTokenSecret" }}
{{- end }}
{{- if and (or $ingest.watch $ingest.hookSecret) (not $platform.readTokenSecret) }}
{{- fail "ingest.watch and ingest.hookSecret need platform.readTokenSecret" }}
{{- end }}
{{- if and (or $ingest.watchOrg $ingest.watchMap) (not $ingest.watchBuckets) }}
{{- fail "ingest.watchOrg and ingest.watchMap need ingest.watchBuckets" }}
{{- end }}

{{- /* These are flags because one variable cannot hold several values that may contain commas. */}}
{{- $flags := list }}
{{- range $ingest.watchBuckets }}
{{- if not (regexMatch "^(s3|gs|azblob)://" (toString .)) }}
{{- fail "each of ingest.watchBuckets must be an s3://, gs:// or azblob:// URL" }}
{{- end }}
{{- $flags = append $flags (print "--watch-bucket=" (include "statemill.literal" .)) }}
{{- end }}
{{- with $ingest.watchOrg }}
{{- $flags = append $flags (print "--watch-org=" (include "statemill.literal" .)) }}
{{- end }}
{{- range $ingest.watchMap }}
{{- $flags = append $flags (print "--watch-map=" (include "statemill.literal" .)) }}
{{- end }}
{{- with $ingest.watchInterval }}
{{- $flags = append $flags (print "--watch-interval=" (include "statemill.literal" .)) }}
{{- end }}
{{- $signIn := .Values.signIn }}
{{- $signInGiven := compact (list $signIn.issuer $signIn.clientID $signIn.groups) }}
{{- if and $signInGiven (or (lt (len $signInGiven) 3) (not (or $ingest.publicURL .Values.ingress.host))) }}
{{- fail "signIn needs issuer, clientID and groups, and either ingest.publicURL or ingress.host" }}
{{- end }}
{{- range $group, $patterns := $signIn.groups }}
{{- range $patterns }}
{{- $flags = append $flags (print "--sign-in-group=" (include "statemill.literal" (print $group "=" .) | replace ";" "\\;")) }}
{{- end }}
{{- end }}
{{- $commands := dict "ingest" (prepend $flags "ingest") "render" (list "render") "publish" (list "publish") "index" (list "index") }}
{{- $indexed := (.Values.index | default dict).enabled | default false }}

{{- $sharedEnv := dict
  "STATEMILL_LISTEN" ":8480"
  "STATEMILL_BLOB_URL" .Values.blobs.url
  "STATEMILL_NATS_URL" $nats.url
  "STATEMILL_NATS_REPLICAS" $nats.replicas
  "STATEMILL_LEDGER_SIZE" $nats.ledgerSize
  "STATEMILL_QUEUE_SIZE" $nats.queueSize
  "STATEMILL_TRACES" (empty .Values.tracesEndpoint | ternary "" "true")
  "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.tracesEndpoint }}
{{- $sharedFiles := dict
  "STATEMILL_KEY_FILE" (list .Values.encryption.keySecret "key")
  "STATEMILL_NATS_CREDS" (list $nats.credsSecret "nats.creds")
  "STATEMILL_NATS_CA" (list $nats.caSecret "ca.crt")
  "STATEMILL_NATS_CERT" (list $nats.certSecret "tls.crt")
  "STATEMILL_NATS_KEY" (list $nats.certSecret "tls.key") }}
{{- if and $nats.passwordSecret (not $nats.credsSecret) }}
{{- $_ := set $sharedEnv "STATEMILL_NATS_USER" $nats.user }}
{{- $_ := set $sharedFiles "STATEMILL_NATS_PASSWORD_FILE" (list $nats.passwordSecret "password") }}
{{- end }}

{{- $publicURL := $ingest.publicURL }}
{{- with .Values.ingress.host }}{{ $publicURL = $publicURL | default (print "https://" .) }}{{ end }}
{{- $env := dict
  "ingest" (dict "TFE_ADDRESS" $platform.address "STATEMILL_WATCH" (join "," $ingest.watch) "STATEMILL_PUBLIC_URL" $publicURL
    "STATEMILL_SIGN_IN_ISSUER" $signIn.issuer "STATEMILL_SIGN_IN_CLIENT_ID" $signIn.clientID "STATEMILL_SIGN_IN_GROUPS_CLAIM" $signIn.groupsClaim
    "STATEMILL_SIGN_IN_SCOPES" $signIn.scopes "STATEMILL_SESSION_LENGTH" $signIn.sessionLength
    "STATEMILL_INDEX_URL" (ternary (printf "http://%s-index:8480" (include "statemill.name" $)) "" $indexed))
  "index" (dict "STATEMILL_DATA_DIR" "/data")
  "render" dict
  "publish" (dict "TFE_ADDRESS" $platform.address "STATEMILL_PUBLISH" (join "," .Values.publish.workspaces) "STATEMILL_DEDICATED_USER" (ternary "true" "" $platform.dedicatedUser)) }}
{{- $files := dict
  "ingest" (dict
    "STATEMILL_ADMIN_TOKEN_FILE" (list (required "set ingest.adminTokenSecret" $ingest.adminTokenSecret) "token")
    "STATEMILL_FETCHER_TOKEN_FILE" (list (include "statemill.fetcherSecret" $) "token")
    "STATEMILL_SIGN_IN_CLIENT_SECRET_FILE" (list $signIn.clientSecret "secret")
    "STATEMILL_HOOK_SECRET_FILE" (list $ingest.hookSecret "token")
    "TFE_TOKEN_FILE" (list $platform.readTokenSecret "token"))
  "index" (dict "STATEMILL_ADMIN_TOKEN_FILE" (list $ingest.adminTokenSecret "token"))
  "render" dict
  "publish" (dict "TFE_TOKEN_FILE" (list $platform.writeTokenSecret "token")) }}

{{- with .Values.encryption.statePassphraseSecret }}
{{- if not $.Values.encryption.keySecret }}
{{- fail "encryption.statePassphraseSecret needs encryption.keySecret" }}
{{- end }}
{{- range $stage := list "ingest" "render" "index" }}
{{- $_ := set (get $files $stage) "STATEMILL_STATE_PASSPHRASE_FILE" (list $.Values.encryption.statePassphraseSecret "passphrases") }}
{{- end }}
{{- end }}

{{- range $stage := list "ingest" "render" "publish" }}
{{- $values := get $.Values $stage }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "statemill.metadata" (list $ $stage) | nindent 2 }}
spec:
  {{- if le (int $values.maxReplicas) (int $values.replicas) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "statemill.selector" (list $ $stage) | nindent 6 }}
  template:
    {{- include "statemill.pod" (dict "root" $ "component" $stage "values" $values "stage" true "command" (get $commands $stage)
      "env" (merge (get $env $stage) $sharedEnv) "files" (merge (get $files $stage) $sharedFiles)
      "annotations" (eq $stage "ingest" | ternary (include "statemill.fetcherAnnotations" $ | fromYaml) dict)
      "envSecret" $.Values.blobs.credentialsSecret) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "statemill.metadata" (list $ $stage) | nindent 2 }}
spec:
  maxUnavailable: 1
  # No pod is ready while NATS is down, and that must not stop a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "statemill.selector" (list $ $stage) | nindent 6 }}
{{- end }}
{{- if $indexed }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "statemill.metadata" (list $ "index") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "statemill.name" $ }}-index
  # With the default, a pod that is not ready would not be replaced by an upgrade.
  podManagementPolicy: Parallel
  # A volume that is left behind would keep what is deleted later.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "statemill.selector" (list $ "index") | nindent 6 }}
  template:
    {{- include "statemill.pod" (dict "root" $ "component" "index" "values" .Values.index "stage" true "command" (get $commands "index")
      "env" (merge (get $env "index") $sharedEnv) "files" (merge (get $files "index") $sharedFiles)
      "envSecret" $.Values.blobs.credentialsSecret) | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.index.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.index.size }}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "statemill.metadata" (list $ "index") | nindent 2 }}
spec:
  selector:
    {{- include "statemill.selector" (list $ "index") | nindent 4 }}
  ports:
    - {name: http, port: 8480, targetPort: http}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "statemill.metadata" (list $ "stages") | nindent 2 }}
  annotations: {{ toJson .Values.blobs.serviceAccountAnnotations }}
