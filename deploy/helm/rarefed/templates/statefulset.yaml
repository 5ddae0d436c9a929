{{- $hospital := eq .Values.role "hospital" }}
{{- $policy := and $hospital .Values.hospital.policy }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "rarefed.labels" . | nindent 4 }}
spec:
  replicas: 1 # a bundle and its state belong to one process
  serviceName: {{ .Release.Name }}-metrics
  selector:
    matchLabels: {{- include "rarefed.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rarefed.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set RAREFED_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        {{- with and $hospital .Values.hospital.data.groups }}
        supplementalGroups: {{ toJson . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .Values.role }}
          {{- with .Values.image }}
          image: "{{ required "Set image.repository to where you pushed the image." .repository }}:{{ .tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: {{- include "rarefed.args" . | nindent 12 }}
          env: {{- toYaml .Values.env | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9100}
            {{- if not $hospital }}
            - {name: grpc, containerPort: 8443}
            {{- end }}
          startupProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 25
            failureThreshold: 10
          # Kubernetes' gRPC probe cannot show a client certificate. A hospital is ready even
          # while the coordinator is away, so that an update to its settings can roll out.
          readinessProbe:
            tcpSocket: {port: {{ ternary "metrics" "grpc" $hospital }}}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: bundle, mountPath: /bundle, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            {{- if $hospital }}
            - {name: data, mountPath: /data, readOnly: true}
            {{- end }}
            {{- if $policy }}
            - {name: policy, mountPath: /policy, readOnly: true}
            {{- end }}
      volumes:
        - name: bundle
          secret:
            secretName: {{ include "rarefed.bundleSecret" . | quote }}
            defaultMode: 288 # 0440: the files are root's, and the daemon reads them by fsGroup
        - name: tmp
          emptyDir: {}
        {{- if $hospital }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ required "Set hospital.data.claim to the claim that holds the data." .Values.hospital.data.claim | quote }}
            readOnly: true
        {{- end }}
        {{- if $policy }}
        - name: policy
          configMap:
            name: {{ .Release.Name }}-policy
        {{- end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
