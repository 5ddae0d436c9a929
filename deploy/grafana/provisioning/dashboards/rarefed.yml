apiVersion: 1
providers:
  - name: rarefed
    type: file
    options:
      path: /etc/grafana/dashboards
