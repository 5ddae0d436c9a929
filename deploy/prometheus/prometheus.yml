global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  # The dashboard and the alerts need only this job.
  - job_name: coordinator
    scrape_interval: 1s # the demo's pause between rounds, so that every round is a point
    static_configs:
      - targets: ["coordinator:9100"]

  - job_name: hospitals
    static_configs:
      - targets:
          - hospital-01:9100
          - hospital-02:9100
          - hospital-03:9100
          - hospital-04:9100
          - hospital-05:9100
          - hospital-06:9100
          - hospital-07:9100
          - hospital-08:9100
          - hospital-09:9100
          - hospital-10:9100
