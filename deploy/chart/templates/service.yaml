apiVersion: v1
kind: Service
metadata:
  {{- include "statemill.metadata" (list $ "ingest") | nindent 2 }}
spec:
  selector:
    {{- include "statemill.selector" (list $ "ingest") | nindent 4 }}
  ports:
    - {name: http, port: 8480, targetPort: http}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "statemill.metadata" (list $ "ingest") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ required "ingress.host needs ingress.tlsSecret" .tlsSecret | quote }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "statemill.name" $ }}-ingest
                port: {name: http}
{{- end }}
{{- end }}
