{{- $keda := .Values.autoscaling.keda }}
{{- range $stage := list "ingest" "render" }}
{{- $values := get $.Values $stage }}
{{- $deployment := printf "%s-%s" (include "statemill.name" $) $stage }}
{{- if le (int $values.maxReplicas) (int $values.replicas) }}
{{- else if and $keda.enabled (eq $stage "render") }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "statemill.metadata" (list $ $stage) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $deployment }}}
  minReplicaCount: {{ $values.replicas }}
  maxReplicaCount: {{ $values.maxReplicas }}
  triggers:
    {{- range $queue := list "live" "recent" "bulk" }}
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: {{ $keda.natsMonitor | default (printf "nats-headless.%s.svc:8222" $.Release.Namespace) | quote }}
        account: {{ $keda.account | quote }}
        stream: {{ eq $queue "live" | ternary "STATEMILL_LEDGER" "STATEMILL_HISTORY" }}
        consumer: {{ $queue }}
        lagThreshold: {{ eq $queue "live" | ternary $keda.liveJobs $keda.historyJobs | int | quote }}
    {{- end }}
{{- else }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "statemill.metadata" (list $ $stage) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $deployment }}}
  minReplicas: {{ $values.replicas }}
  maxReplicas: {{ $values.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $.Values.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
