# Metrics have no login, so they never share the service that is exposed.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-metrics
  labels: {{- include "rarefed.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "rarefed.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9100, targetPort: metrics}
{{- if eq .Values.role "coordinator" }}
{{- $service := .Values.coordinator.service }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "rarefed.labels" . | nindent 4 }}
  annotations: {{- toYaml $service.annotations | nindent 4 }}
spec:
  type: {{ $service.type }}
  selector: {{- include "rarefed.selector" . | nindent 4 }}
  ports:
    - {name: tls, port: {{ $service.port }}, targetPort: grpc}
{{- end }}
