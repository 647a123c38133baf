{{- with .Values.monitoring }}
{{- if .prometheus }}
{{- $metadata := include "statemill.metadata" (list $ "monitoring") | fromYaml }}
{{- $_ := merge $metadata.labels .labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "statemill.release" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "statemill.metadata" (list $ "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  statemill.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
