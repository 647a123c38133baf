{{/* The name of the Secret with the fetcher's token, or nothing if there is no fetcher. */}}
{{- define "statemill.fetcherSecret" -}}
{{- if .Values.schemaFetch.enabled }}
{{- .Values.schemaFetch.fetcherTokenSecret | default (printf "%s-schema-fetch" (include "statemill.name" .)) }}
{{- end }}
{{- end }}

{{/*
The token that the chart generates, in base64, or nothing if it generates none. It is the cluster's if Helm
can look that up. It is kept in the values, so that every template gets the same one.
*/}}
{{- define "statemill.fetcherToken" -}}
{{- $fetch := .Values.schemaFetch }}
{{- if and $fetch.enabled (not $fetch.fetcherTokenSecret) }}
{{- if not $fetch.generatedToken }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "statemill.fetcherSecret" .) }}
{{- $_ := set $fetch "generatedToken" (dig "data" "token" "" ($existing | default dict) | default (randAlphaNum 40 | b64enc)) }}
{{- end }}
{{- $fetch.generatedToken }}
{{- end }}
{{- end }}

{{/* Ingest and the fetcher read the token when they start, so these annotations restart both when it changes. */}}
{{- define "statemill.fetcherAnnotations" -}}
{{- with include "statemill.fetcherToken" . }}
checksum/fetcher-token: {{ sha256sum . | quote }}
{{- end }}
{{- end }}
