# Ten hospitals, a coordinator, Prometheus and Grafana: `docker compose up`. See docs/compose.md.
name: rarefed

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "2"}

x-rarefed: &rarefed
  <<: *confined
  image: rarefed:0.1.0
  pull_policy: never # `setup` builds it
  init: true
  networks: [federation]
  depends_on:
    setup: {condition: service_completed_successfully}

x-member: &member
  RAREFED_BUNDLE: /volume/bundle
  RAREFED_SERVER: coordinator:8443
  no_proxy: coordinator # Docker hands its own proxy settings to every container

# A shell is enough to read the daemon's metrics, and far cheaper than starting Python.
x-daemon-health: &daemon-health
  test:
    - CMD
    - bash
    - -c
    - >-
      exec 3<>/dev/tcp/127.0.0.1/9100 && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 &&
      grep -cE '^rarefed_(sites_enrolled|client_connected 1)' <&3
  interval: 10s
  timeout: 10s
  start_period: 5m

x-hospital: &hospital
  <<: *rarefed
  command: client --data /volume/patients.csv --state /volume/state --metrics 0.0.0.0:9100 --share-scores
  environment: *member
  healthcheck: *daemon-health

services:
  setup:
    <<: *rarefed
    build: {context: ., dockerfile: deploy/Dockerfile}
    entrypoint: python -m rarefed_lab.compose
    command: setup /volumes
    restart: "no"
    depends_on: {}
    networks: []
    network_mode: none
    volumes:
      - authority:/volumes/authority
      - coordinator:/volumes/coordinator
      - operator:/volumes/operator
      - hospital-01:/volumes/hospital-01
      - hospital-02:/volumes/hospital-02
      - hospital-03:/volumes/hospital-03
      - hospital-04:/volumes/hospital-04
      - hospital-05:/volumes/hospital-05
      - hospital-06:/volumes/hospital-06
      - hospital-07:/volumes/hospital-07
      - hospital-08:/volumes/hospital-08
      - hospital-09:/volumes/hospital-09
      - hospital-10:/volumes/hospital-10

  coordinator:
    <<: *rarefed
    command: server --bundle /volume/bundle --state /volume/state --listen 0.0.0.0:8443 --metrics 0.0.0.0:9100
    volumes: ["coordinator:/volume"]
    healthcheck: *daemon-health

  hospital-01: {<<: *hospital, volumes: ["hospital-01:/volume"]}
  hospital-02: {<<: *hospital, volumes: ["hospital-02:/volume"]}
  hospital-03: {<<: *hospital, volumes: ["hospital-03:/volume"]}
  hospital-04: {<<: *hospital, volumes: ["hospital-04:/volume"]}
  hospital-05: {<<: *hospital, volumes: ["hospital-05:/volume"]}
  hospital-06: {<<: *hospital, volumes: ["hospital-06:/volume"]}
  hospital-07: {<<: *hospital, volumes: ["hospital-07:/volume"]}
  hospital-08: {<<: *hospital, volumes: ["hospital-08:/volume"]}
  hospital-09: {<<: *hospital, volumes: ["hospital-09:/volume"]}
  hospital-10: {<<: *hospital, volumes: ["hospital-10:/volume"]}

  # Runs the four jobs, then stays for `docker compose exec operator rarefed status` and the like.
  operator:
    <<: *rarefed
    entrypoint: python -m rarefed_lab.compose
    command: >-
      operate /volume/job.toml /results --dashboard http://localhost:${GRAFANA_PORT:-3000}/d/rarefed
      --failure-flag /tmp/failed federation.pause_seconds=1 ${DEMO_SETTINGS:-}
    environment: *member
    volumes: ["operator:/volume:ro", "results:/results"]
    healthcheck:
      test: [CMD, test, "!", -e, /tmp/failed]
      interval: 10s
    depends_on:
      prometheus: &healthy {condition: service_healthy}
      coordinator: *healthy
      hospital-01: *healthy
      hospital-02: *healthy
      hospital-03: *healthy
      hospital-04: *healthy
      hospital-05: *healthy
      hospital-06: *healthy
      hospital-07: *healthy
      hospital-08: *healthy
      hospital-09: *healthy
      hospital-10: *healthy

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    user: "65534:65534"
    command: --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus --log.level=warn
    volumes: ["./deploy/prometheus:/etc/prometheus:ro,z", "prometheus:/prometheus"]
    networks: [federation, monitoring]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck:
      test: wget -q -Y off -O /dev/null http://127.0.0.1:9090/-/ready
      interval: 10s
      start_period: 5m

  grafana:
    <<: *confined
    image: grafana/grafana:11.6.0
    user: "472"
    environment:
      # There is no account at all: whoever reaches the port may look, and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rarefed.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_LOG_LEVEL: warn
      NO_PROXY: prometheus
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    networks: [monitoring]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      test: wget -q -Y off -O /dev/null http://127.0.0.1:3000/api/health
      interval: 10s
      start_period: 5m

networks:
  federation: {internal: true} # no route out
  monitoring:

volumes:
  authority:
  coordinator:
  operator:
  results:
  hospital-01:
  hospital-02:
  hospital-03:
  hospital-04:
  hospital-05:
  hospital-06:
  hospital-07:
  hospital-08:
  hospital-09:
  hospital-10:
  prometheus:
  grafana:
