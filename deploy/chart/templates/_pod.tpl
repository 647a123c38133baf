{{/*
A pod template. It takes a dict:
  root, component   the chart's context, and the pod's name
  values            the component's section of the values
  command           the program and its arguments
  env               environment variables; empty ones are left out
  files             variable -> (list secret key); the variable gets the path of that key
  envSecret         a Secret whose keys become variables
  stage             true for a server, false for a client of ingest
  annotations       more annotations, if any
*/}}
{{- define "statemill.pod" -}}
{{- $values := .root.Values }}
{{- $files := dict }}
{{- range $name, $source := .files }}
{{- if first $source }}{{ $_ := set $files $name $source }}{{ end }}
{{- end }}
{{- $env := mergeOverwrite (deepCopy .env) .values.env }}
{{- range $name, $_ := $files }}
{{- $_ := set $env $name (printf "/secrets/%s" (lower $name)) }}
{{- end }}
{{- with $values.caSecret }}
{{- $_ := set $files "authorities/ca.crt" (list . "ca.crt") }}
{{- $_ := set $env "SSL_CERT_DIR" "/secrets/authorities" }}
{{- end -}}
metadata:
  labels:
    {{- include "statemill.selector" (list .root .component) | nindent 4 }}
    {{- with $values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations: {{ toJson (merge dict (.annotations | default dict) ($values.podAnnotations | default dict)) }}
spec:
  serviceAccountName: {{ include "statemill.name" .root }}-{{ ternary "stages" "jobs" .stage }}
  automountServiceAccountToken: false
  # Their variables would start with STATEMILL_ too.
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  {{- if .stage }}
  # This covers the preStop pause, the default --drain of 20s, and releasing locks on the platform.
  terminationGracePeriodSeconds: 45
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "statemill.selector" (list .root .component) | nindent 10 }}
  {{- else if ne .component "schema-fetch" }}
  restartPolicy: Never
  {{- end }}
  containers:
    - name: {{ .component }}
      image: {{ printf "%s:%s" (required "set image.repository" $values.image.repository) (required "set image.tag" $values.image.tag | toString) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      command:
        {{- range .command }}
        - {{ toString . | quote }}
        {{- end }}
      env:
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        {{- range $name, $value := $env }}
        {{- /* Helm reads a large number as a float, and would print it with an exponent. */}}
        {{- with kindIs "string" $value | ternary $value (toJson $value) }}
        - name: {{ $name | quote }}
          value: {{ quote . }}
        {{- end }}
        {{- end }}
      {{- with .envSecret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      resources: {{ toJson .values.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      {{- if .stage }}
      ports:
        - {name: http, containerPort: 8480}
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      # This probe also fails when the pod's NATS node is cut off from the other nodes.
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 4
      {{- end }}
      {{- if eq .component "ingest" }}
      lifecycle:
        # Requests go on arriving for a moment after a pod is told to stop.
        preStop:
          sleep: {seconds: 5}
      {{- end }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if eq .component "index" }}
        - {name: data, mountPath: /data}
        {{- end }}
        {{- if $files }}
        - {name: secrets, mountPath: /secrets, readOnly: true}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {sizeLimit: {{ .values.tmpSize | quote }}}
    {{- if $files }}
    - name: secrets
      projected:
        defaultMode: 288 # 0440
        sources:
          {{- range $name, $source := $files }}
          - secret:
              name: {{ first $source | quote }}
              items: [{key: {{ last $source }}, path: {{ lower $name }}}]
          {{- end }}
    {{- end }}
{{- end }}

{{/* Escapes an argument. Kubernetes replaces $(NAME) in a command with a variable, and $$ with $. */}}
{{- define "statemill.literal" -}}
{{ toString . | replace "$" "$$" }}
{{- end }}
