{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $release := include "statemill.release" . | fromYaml }}
{{- $jobs := dict "matchLabels" $release "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "backfill" "retention"))) }}
{{- $fetcher := dict "matchLabels" (include "statemill.selector" (list $ "schema-fetch") | fromYaml) }}
{{- $indexed := (.Values.index | default dict).enabled | default false }}
{{- $ingestPods := dict "podSelector" (dict "matchLabels" (include "statemill.selector" (list $ "ingest") | fromYaml)) }}
{{- range $stage := compact (list "ingest" "render" "publish" (ternary "index" "" $indexed)) }}
{{- $callers := $policy.scrapers }}
{{- if eq $stage "ingest" }}
{{- $callers = concat $callers $policy.clients (list (dict "podSelector" $jobs) (dict "podSelector" $fetcher)) }}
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
{{- /* The clouds give a node's credentials to whoever asks at these addresses. */}}
{{- $notMetadata := list
  (dict "ipBlock" (dict "cidr" "0.0.0.0/0" "except" (list "169.254.0.0/16" "168.63.129.16/32" "100.100.100.200/32")))
  (dict "ipBlock" (dict "cidr" "::/0" "except" (list "fe80::/10" "fd00:ec2::/32" "fd20:ce::254/128"))) }}
{{- range $name, $pods := dict "jobs" $jobs "schema-fetch" $fetcher }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "statemill.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector: {{ toJson $pods }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{{ toJson $ingestPods }}]
      ports: [{port: 8480}]
    {{- range $rule := $policy.jobEgress }}
    {{- if and (eq $name "schema-fetch") (not $rule.to) }}
    {{- $rule = set (deepCopy $rule) "to" $notMetadata }}
    {{- end }}
    - {{ toJson $rule }}
    {{- end }}
{{- end }}
{{- end }}
