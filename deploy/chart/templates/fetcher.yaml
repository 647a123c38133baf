{{- with .Values.schemaFetch }}
{{- if .enabled }}
{{- $secret := include "statemill.fetcherSecret" $ }}
{{- if has $secret (list $.Values.ingest.adminTokenSecret $.Values.backfill.tokenSecret ($.Values.retention).tokenSecret
  $.Values.platform.readTokenSecret $.Values.platform.writeTokenSecret $.Values.ingest.hookSecret) }}
{{- fail "schemaFetch.fetcherTokenSecret must be a Secret of its own: the pod that runs providers may hold no other token" }}
{{- end }}
{{- with include "statemill.fetcherToken" $ }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "statemill.metadata" (list $ "schema-fetch") | nindent 2 }}
data:
  token: {{ quote . }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "statemill.metadata" (list $ "schema-fetch") | nindent 2 }}
spec:
  # Two pods would download the same providers.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "statemill.selector" (list $ "schema-fetch") | nindent 6 }}
  template:
    {{- include "statemill.pod" (dict "root" $ "component" "schema-fetch" "values" . "stage" false
      "command" (concat (list "statemill" "schemas" "fetch" "--missing" "--follow") .args)
      "env" (dict "STATEMILL_SERVER" (printf "http://%s-ingest:8480" (include "statemill.name" $)) "STATEMILL_DATA_DIR" "/tmp/data")
      "files" (dict "STATEMILL_TOKEN_FILE" (list $secret "token"))
      "annotations" (include "statemill.fetcherAnnotations" $ | fromYaml)) | nindent 4 }}
{{- end }}
{{- end }}
