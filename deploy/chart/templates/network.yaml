{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $release := include "statemill.release" . | fromYaml }}
{{- $jobs := dict "matchLabels" $release "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "schema-fetch" "backfill" "retention"))) }}
{{- $indexed := (.Values.index | default dict).enabled | default false }}
{{- $ingestPods := dict "podSelector" (dict "matchLabels" (include "statemill.selector" (list $ "ingest") | fromYaml)) }}
{{- range $stage := compact (list "ingest" "render" "publish" (ternary "index" "" $indexed)) }}
{{- $callers := $policy.scrapers }}
{{- if eq $stage "ingest" }}
{{- $callers = concat $callers $policy.clients (list (dict "podSelector" $jobs)) }}
{{- else if eq $stage "index" }}
{{- $callers = append $callers $ingestPods }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "statemill.metadata" (list $ $stage) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "statemill.selector" (list $ $stage) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no callers would let everyone in. */}}
  {{- with $callers }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if and $indexed (eq $stage "ingest") }}
    - to:
        - podSelector:
            matchLabels:
              {{- include "statemill.selector" (list $ "index") | nindent 14 }}
      ports: [{port: 8480}]
    {{- end }}
    {{- range $policy.stageEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "statemill.metadata" (list $ "jobs") | nindent 2 }}
spec:
  podSelector: {{ toJson $jobs }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - podSelector:
            matchLabels:
              {{- include "statemill.selector" (list $ "ingest") | nindent 14 }}
      ports: [{port: 8480}]
    {{- range $policy.jobEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
