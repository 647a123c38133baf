{{- $server := printf "http://%s-ingest:8480" (include "statemill.name" .) }}
{{- if or .Values.schemaFetch.enabled .Values.backfill.args (.Values.retention).enabled }}
---
# The jobs and the fetcher go through ingest, and have no access to the blob store or to NATS.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "statemill.metadata" (list $ "jobs") | nindent 2 }}
{{- end }}

{{- with .Values.backfill }}
{{- if .args }}
{{- if and (eq (first .args) "platform") (not $.Values.platform.readTokenSecret) }}
{{- fail "a backfill from the platform needs platform.readTokenSecret" }}
{{- end }}
{{- $pod := include "statemill.pod" (dict "root" $ "component" "backfill" "values" . "stage" false
  "command" (concat (list "statemill" "backfill") .args)
  "env" (dict "STATEMILL_SERVER" $server "TFE_ADDRESS" $.Values.platform.address)
  "files" (dict
    "STATEMILL_TOKEN_FILE" (list (required "backfill needs a tokenSecret" .tokenSecret) "token")
    "TFE_TOKEN_FILE" (list $.Values.platform.readTokenSecret "token"))
  "envSecret" .credentialsSecret) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so its name includes a hash of the pod template. */}}
  {{- include "statemill.metadata" (list $ (printf "backfill-%s" (sha256sum $pod | trunc 8))) | nindent 2 }}
spec:
  # Retrying is safe, because a backfill resumes where it stopped.
  backoffLimit: 4
  template:
    {{- $pod | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.retention }}
{{- if .enabled }}
{{- if not (regexMatch "^[1-9][0-9]*[dh]$" (toString .age)) }}
{{- fail "retention needs an age, such as 90d or 36h: without one, delete would remove whole workspaces" }}
{{- end }}
{{- if not (and (kindIs "string" .workspaces) (regexMatch "[/*]" (toString .workspaces))) }}
{{- fail "retention needs workspaces: one pattern, such as acme/*" }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "statemill.metadata" (list $ "retention") | nindent 2 }}
spec:
  schedule: {{ required "retention needs a schedule" .schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next run deletes whatever this one leaves.
      backoffLimit: 0
      activeDeadlineSeconds: 21600
      template:
        {{- include "statemill.pod" (dict "root" $ "component" "retention" "values" . "stage" false
          "command" (list "statemill" "delete" (print "--before=" .age) "--yes" "--" (include "statemill.literal" .workspaces))
          "env" (dict "STATEMILL_SERVER" $server)
          "files" (dict "STATEMILL_TOKEN_FILE" (list (required "retention needs a tokenSecret" .tokenSecret) "token"))) | nindent 8 }}
{{- end }}
{{- end }}
