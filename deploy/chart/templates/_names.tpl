{{/* A CronJob's name may have 52 characters, with its suffix. */}}
{{- define "statemill.name" -}}
{{ ternary .Release.Name (printf "%s-statemill" .Release.Name) (contains "statemill" .Release.Name) | trunc 39 | trimSuffix "-" }}
{{- end }}

{{- define "statemill.release" -}}
app.kubernetes.io/name: statemill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These two take (list $ component). */}}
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
