{{- if and (eq .Values.role "hospital") .Values.hospital.policy }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policy
  labels: {{- include "rarefed.labels" . | nindent 4 }}
data:
  policy.toml: {{ toJson .Values.hospital.policy }}
{{- end }}
