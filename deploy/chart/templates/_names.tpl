{{/* The name is cut short because a CronJob's name, suffix included, may have at most 52 characters. */}}
{{- define "statemill.name" -}}
{{ ternary .Release.Name (printf "%s-statemill" .Release.Name) (contains "statemill" .Release.Name) | trunc 39 | trimSuffix "-" }}
{{- end }}

{{- define "statemill.release" -}}
app.kubernetes.io/name: statemill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The next two templates take (list $ component). */}}
{{- define "statemill.selector" -}}
{{ include "statemill.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "statemill.metadata" -}}
name: {{ include "statemill.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "statemill.selector" . | nindent 2 }}
{{- end }}
