# A release is one member of the consortium: `coordinator` or `hospital`.
role: coordinator

# The Secret that holds the member's bundle. Default: RELEASE-bundle.
#   kubectl create secret generic RELEASE-bundle --from-file=BUNDLE_FOLDER
bundleSecret: ""

image:
  # Where you pushed the image of deploy/Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

coordinator:
  # TLS must reach the pod unopened, so a load balancer has to pass TCP through.
  service:
    type: ClusterIP
    port: 8443
    annotations: {}

hospital:
  # The coordinator, as HOST:PORT.
  server: ""
  data:
    # An existing PersistentVolumeClaim, mounted read-only, and the data's path inside it.
    claim: ""
    path: patients.csv
    # Groups that may read the data, if uid 10001 may not.
    groups: []
  # The text of a policy file: --set-file hospital.policy=policy.toml
  policy: ""
  shareScores: false
  device: auto
  threads: 1

# The daemon's state. The claim outlives the release.
persistence:
  size: 10Gi
  # Default: the cluster's default class.
  storageClass: ""

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}

# Further variables, in a container's own form: https_proxy, for example.
env: []

resources:
  requests: {cpu: 500m, memory: 1Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
