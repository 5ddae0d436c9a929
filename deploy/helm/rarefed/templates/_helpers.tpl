{{- define "rarefed.selector" -}}
app.kubernetes.io/name: rarefed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rarefed.labels" -}}
{{ include "rarefed.selector" . }}
app.kubernetes.io/component: {{ .Values.role }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rarefed.bundleSecret" -}}
{{ .Values.bundleSecret | default (printf "%s-bundle" .Release.Name) }}
{{- end }}

{{- define "rarefed.args" -}}
{{- if eq .Values.role "coordinator" -}}
- server
- --listen=0.0.0.0:8443
{{- else }}
{{- with .Values.hospital -}}
- client
- {{ printf "--server=%s" (required "Set hospital.server to the coordinator's HOST:PORT." .server) | quote }}
- {{ printf "--data=/data/%s" .data.path | quote }}
- --device={{ .device }}
- --threads={{ .threads }}
{{- if .policy }}
- --policy=/policy/policy.toml
{{- end }}
{{- if .shareScores }}
- --share-scores
{{- end }}
{{- end }}
{{- end }}
- --bundle=/bundle
- --state=/state
- --metrics=0.0.0.0:9100
{{- end }}
