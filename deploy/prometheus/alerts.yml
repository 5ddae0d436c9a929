# docs/metrics.md explains each rule. They need only the coordinator's metrics.
groups:
  - name: rarefed
    rules:
      - alert: RarefedCoordinatorDown
        expr: absent(rarefed_sites_enrolled)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer. Start it, and its jobs resume.

      - alert: RarefedJobStalled
        expr: |
          time() - rarefed_job_progress_timestamp_seconds
            > clamp_min(5 * rarefed_job_round_seconds, 900)
          and ignoring (state) rarefed_job_state{state=~"running|waiting"} == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            Job {{ $labels.job_id }} has stopped committing steps. `rarefed status` says what it
            waits for.

      - alert: RarefedBelowQuorum
        expr: |
          rarefed_job_quorum
            > ignoring (job_id, job_name) group_left ()
              sum without (site) (rarefed_site_connected * (1 - rarefed_site_declining))
          and ignoring (state) rarefed_job_state{state=~"running|waiting"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Job {{ $labels.job_id }} needs {{ $value }} sites, and fewer are connected and willing.

      - alert: RarefedSiteDown
        expr: rarefed_site_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} is not connected. Its daemon's log says why."

      - alert: RarefedIntegrityFailure
        expr: |
          rarefed_job_integrity_failure == 1
          and time() - rarefed_job_progress_timestamp_seconds < 86400
        labels: {severity: critical}
        annotations:
          summary: >-
            In job {{ $labels.job_id }}, a sum or a state did not verify. Inspect the coordinator's
            machine before the next job.

      - alert: RarefedCertificateExpiring
        expr: rarefed_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: >-
            The certificate of {{ $labels.holder }} has under 30 days left. Renew it with
            `rarefed enroll`.
