# For `promtool test rules`. Time starts at 0, and samples are a minute apart.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: the coordinator stops answering
    interval: 1m
    input_series:
      - {series: rarefed_sites_enrolled, values: 4 4 4 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: RarefedCoordinatorDown, exp_alerts: []}
      - eval_time: 4m
        alertname: RarefedCoordinatorDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The coordinator does not answer. Start it, and its jobs resume.

  - name: only unfinished jobs stall, and long rounds get longer
    interval: 1m
    input_series:
      - {series: 'rarefed_job_progress_timestamp_seconds{job_id="quick"}', values: 0x60}
      - {series: 'rarefed_job_round_seconds{job_id="quick"}', values: 2x60}
      - {series: 'rarefed_job_state{job_id="quick", state="running"}', values: 0x60}
      - {series: 'rarefed_job_state{job_id="quick", state="waiting"}', values: 1x60}
      - {series: 'rarefed_job_progress_timestamp_seconds{job_id="slow"}', values: 0x60}
      - {series: 'rarefed_job_round_seconds{job_id="slow"}', values: 600x60}
      - {series: 'rarefed_job_state{job_id="slow", state="running"}', values: 1x60}
      - {series: 'rarefed_job_progress_timestamp_seconds{job_id="moving"}', values: 0+60x60}
      - {series: 'rarefed_job_round_seconds{job_id="moving"}', values: 2x60}
      - {series: 'rarefed_job_state{job_id="moving", state="running"}', values: 1x60}
      - {series: 'rarefed_job_progress_timestamp_seconds{job_id="done"}', values: 0x60}
      - {series: 'rarefed_job_round_seconds{job_id="done"}', values: 2x60}
      - {series: 'rarefed_job_state{job_id="done", state="running"}', values: 0x60}
      - {series: 'rarefed_job_state{job_id="done", state="finished"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 15m, alertname: RarefedJobStalled, exp_alerts: []}
      - eval_time: 50m
        alertname: RarefedJobStalled
        exp_alerts:
          - &quick
            exp_labels: {severity: warning, job_id: quick}
            exp_annotations:
              summary: Job quick has stopped committing steps. `rarefed status` says what it waits for.
      - eval_time: 51m
        alertname: RarefedJobStalled
        exp_alerts:
          - *quick
          - exp_labels: {severity: warning, job_id: slow}
            exp_annotations:
              summary: Job slow has stopped committing steps. `rarefed status` says what it waits for.

  - name: one site goes down, and then a second sits out
    interval: 1m
    input_series:
      - {series: 'rarefed_site_connected{site="a"}', values: 1 0x20}
      - {series: 'rarefed_site_connected{site="b"}', values: 1x20}
      - {series: 'rarefed_site_connected{site="c"}', values: 1 0 1x20} # a restart
      - {series: 'rarefed_site_connected{site="d"}', values: 1x20}
      - {series: 'rarefed_site_declining{site="a"}', values: 0x20}
      - {series: 'rarefed_site_declining{site="b"}', values: 0x9 1x10}
      - {series: 'rarefed_site_declining{site="c"}', values: 0x20}
      - {series: 'rarefed_site_declining{site="d"}', values: 0x20}
      - {series: 'rarefed_job_quorum{job_id="now", job_name="j"}', values: 3x20}
      - {series: 'rarefed_job_state{job_id="now", job_name="j", state="waiting"}', values: 1x20}
      - {series: 'rarefed_job_quorum{job_id="old", job_name="j"}', values: 4x20}
      - {series: 'rarefed_job_state{job_id="old", job_name="j", state="waiting"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: RarefedSiteDown, exp_alerts: []}
      - eval_time: 3m
        alertname: RarefedSiteDown
        exp_alerts:
          - exp_labels: {severity: warning, site: a}
            exp_annotations: {summary: a is not connected. Its daemon's log says why.}
      - {eval_time: 11m, alertname: RarefedBelowQuorum, exp_alerts: []}
      - eval_time: 12m
        alertname: RarefedBelowQuorum
        exp_alerts:
          - exp_labels: {severity: critical, job_id: now, job_name: j}
            exp_annotations:
              summary: Job now needs 3 sites, and fewer are connected and willing.

  - name: an integrity failure fires at once, and for a day
    interval: 1m
    input_series:
      - {series: 'rarefed_job_integrity_failure{job_id="j"}', values: 0 1x1500}
      - {series: 'rarefed_job_progress_timestamp_seconds{job_id="j"}', values: 0x1500}
    alert_rule_test:
      - {eval_time: 0m, alertname: RarefedIntegrityFailure, exp_alerts: []}
      - eval_time: 1m
        alertname: RarefedIntegrityFailure
        exp_alerts:
          - exp_labels: {severity: critical, job_id: j}
            exp_annotations:
              summary: >-
                In job j, a sum or a state did not verify. Inspect the coordinator's machine before
                the next job.
      - {eval_time: 24h, alertname: RarefedIntegrityFailure, exp_alerts: []}

  - name: a certificate enters its last 30 days, and is renewed
    interval: 1m
    input_series:
      - series: rarefed_certificate_expiry_timestamp_seconds{holder="a"}
        values: 2592060x4 63072000
    alert_rule_test:
      - {eval_time: 1m, alertname: RarefedCertificateExpiring, exp_alerts: []}
      - eval_time: 2m
        alertname: RarefedCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, holder: a}
            exp_annotations:
              summary: The certificate of a has under 30 days left. Renew it with `rarefed enroll`.
      - {eval_time: 5m, alertname: RarefedCertificateExpiring, exp_alerts: []}
