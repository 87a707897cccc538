# Prometheus alert rules for the metrics that statedoctor-metrics.timer writes.
# List this file under rule_files in prometheus.yml.
#
# The metrics change about every five minutes, so "for: 15m" means that three
# scans in a row agree.
groups:
  - name: statedoctor-findings
    rules:
      - alert: StatedoctorFoundErrors
        expr: statedoctor_findings{severity="error"} > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.check }} found something that is failing, or will fail."
          action: "On the node, run: sudo statedoctor scan"

      - alert: StatedoctorFoundWarnings
        expr: statedoctor_findings{severity="warning"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.check }} found a leak or a risk."
          action: "On the node, run: sudo statedoctor scan"

  # last_over_time bridges a reboot, which would otherwise start the delay afresh.
  - name: statedoctor-hooks
    rules:
      # The hour leaves time to turn the hooks on after an install.
      - alert: StatedoctorNodeUnprotected
        expr: last_over_time(statedoctor_unprotected{reason!="observe"}[30m]) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: a restart of Nomad would not be protected ({{ $labels.reason }})."
          action: "On the node, run: sudo statedoctor status"

      # Observing is a step of a roll-out, and needs a few restarts to be of use.
      - alert: StatedoctorStillObserving
        expr: last_over_time(statedoctor_unprotected{reason="observe"}[30m]) == 1
        for: 7d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: the hooks have only observed for a week, so a restart of Nomad would not be protected."
          action: "On the node, run: sudo statedoctor hooks on"

  # These end when the agent is started again, with the hooks or without.
  - name: statedoctor-last-start
    rules:
      # The record stays until the next start, so this alert ends by itself after a day.
      - alert: StatedoctorAllocationsLost
        expr: statedoctor_last_start_not_survived > 0 and time() - statedoctor_last_start_timestamp_seconds < 86400
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: {{ $value }} allocation(s) did not survive the last start of Nomad."
          action: "On the node, run: sudo statedoctor status"

      - alert: StatedoctorFixFailed
        expr: statedoctor_last_start_fixes{status="failed"} > 0 and ignoring (status) time() - statedoctor_last_start_timestamp_seconds < 86400
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: {{ $value }} fix(es) failed at the last start of Nomad."
          action: "On the node, run: sudo statedoctor status"

      # This and the next are about hooks that run. StatedoctorNodeUnprotected takes over once they are off.
      - alert: StatedoctorHookFailed
        expr: statedoctor_last_start_hook_failed == 1 unless on (job, instance) statedoctor_unprotected{reason="off"} == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.hook }} failed at the last start of Nomad, so the node may be unprotected."
          action: "On the node, run: sudo statedoctor status"

      - alert: StatedoctorAgentKeepsRestarting
        expr: statedoctor_last_start_unconfirmed_starts >= 3 unless on (job, instance) statedoctor_unprotected{reason="off"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}: the Nomad agent did not come up at its last {{ $value }} starts."
          action: "On the node, run: sudo statedoctor status"

  - name: statedoctor-monitoring
    rules:
      - alert: StatedoctorScanFailed
        expr: statedoctor_exit_code > 1 and statedoctor_exit_code != 4
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: statedoctor cannot scan the node."
          action: "On the node, run: journalctl -u statedoctor-metrics"

      - alert: StatedoctorEvidenceMissing
        expr: statedoctor_source_unavailable == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: statedoctor cannot read the source {{ $labels.source }}, so some checks do not run."
          action: "On the node, run: sudo statedoctor scan"

      - alert: StatedoctorMetricsStale
        expr: time() - statedoctor_scan_timestamp_seconds > 1800
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: statedoctor's metrics are no longer being refreshed."
          action: "On the node, run: systemctl status statedoctor-metrics.timer statedoctor-metrics.service"

      # A host that never had the metrics may be no Nomad client, and one that is down has alerts of its own.
      - alert: StatedoctorMetricsGone
        expr: (count_over_time(statedoctor_exit_code[1d]) unless statedoctor_exit_code) and on (job, instance) up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: node_exporter no longer has statedoctor's metrics."
          action: "Check that its --collector.textfile.directory holds statedoctor.prom."
