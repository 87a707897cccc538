# Tests of alerts.yml, for `promtool test rules`. In each, node "a" has the fault and
# node "b" is a near miss. An entry with no exp_alerts demands silence.
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: an error that lasts, and not one that passes
    interval: 5m
    input_series:
      - { series: 'statedoctor_findings{instance="a",check="db.corrupt",severity="error"}', values: 1x6 0x6 }
      - { series: 'statedoctor_findings{instance="b",check="db.corrupt",severity="error"}', values: 0 0 1 1 1 0x8 }
      - { series: 'statedoctor_findings{instance="b",check="service.zombie",severity="warning"}', values: 1x12 }
    alert_rule_test:
      - { alertname: StatedoctorFoundErrors, eval_time: 10m }
      - alertname: StatedoctorFoundErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: a, check: db.corrupt, severity: critical }
            exp_annotations:
              summary: "a: db.corrupt found something that is failing, or will fail."
              action: "On the node, run: sudo statedoctor scan"
      - { alertname: StatedoctorFoundErrors, eval_time: 40m }

  - name: a warning that lasts, and never a notice
    interval: 5m
    input_series:
      - { series: 'statedoctor_findings{instance="a",check="cni.leaked-reservation",severity="warning"}', values: 2x14 0x4 }
      - { series: 'statedoctor_findings{instance="b",check="cni.leaked-reservation",severity="notice"}', values: 1x20 }
    alert_rule_test:
      - { alertname: StatedoctorFoundWarnings, eval_time: 55m }
      - alertname: StatedoctorFoundWarnings
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, check: cni.leaked-reservation, severity: warning }
            exp_annotations:
              summary: "a: cni.leaked-reservation found a leak or a risk."
              action: "On the node, run: sudo statedoctor scan"
      - { alertname: StatedoctorFoundWarnings, eval_time: 80m }

  - name: a node that stays unprotected, also across a reboot, and not one whose hooks are turned on in time
    interval: 5m
    input_series:
      - { series: 'statedoctor_unprotected{instance="a",reason="off"}', values: 1x4 stale _ 1x8 0x2 }
      - { series: 'statedoctor_unprotected{instance="a",reason="kills-tasks"}', values: 1x15 0x2 }
      - { series: 'statedoctor_unprotected{instance="b",reason="off"}', values: 1x10 0x7 }
      - { series: 'statedoctor_unprotected{instance="c",reason="observe"}', values: 1x18 }
    alert_rule_test:
      - { alertname: StatedoctorNodeUnprotected, eval_time: 55m }
      - alertname: StatedoctorNodeUnprotected
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, reason: "off", severity: warning }
            exp_annotations:
              summary: "a: a restart of Nomad would not be protected (off)."
              action: "On the node, run: sudo statedoctor status"
          - exp_labels: { instance: a, reason: kills-tasks, severity: warning }
            exp_annotations:
              summary: "a: a restart of Nomad would not be protected (kills-tasks)."
              action: "On the node, run: sudo statedoctor status"
      - { alertname: StatedoctorNodeUnprotected, eval_time: 80m }

  - name: hooks that observe for over a week, and not for six days
    interval: 20m
    input_series:
      - { series: 'statedoctor_unprotected{instance="a",reason="observe"}', values: 1x510 0x2 }
      - { series: 'statedoctor_unprotected{instance="b",reason="observe"}', values: 1x432 0x80 }
    alert_rule_test:
      - { alertname: StatedoctorStillObserving, eval_time: 6d }
      - alertname: StatedoctorStillObserving
        eval_time: 7d1h
        exp_alerts:
          - exp_labels: { instance: a, reason: observe, severity: warning }
            exp_annotations:
              summary: "a: the hooks have only observed for a week, so a restart of Nomad would not be protected."
              action: "On the node, run: sudo statedoctor hooks on"
      - { alertname: StatedoctorStillObserving, eval_time: 7d3h }

  - name: lost allocations, for a day
    interval: 5m
    input_series:
      - { series: 'statedoctor_last_start_not_survived{instance="a"}', values: 9x300 }
      - { series: 'statedoctor_last_start_not_survived{instance="b"}', values: 0x300 }
      - { series: 'statedoctor_last_start_timestamp_seconds{instance="a"}', values: 0x300 }
      - { series: 'statedoctor_last_start_timestamp_seconds{instance="b"}', values: 0x300 }
    alert_rule_test:
      - alertname: StatedoctorAllocationsLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: "a: 9 allocation(s) did not survive the last start of Nomad."
              action: "On the node, run: sudo statedoctor status"
      - { alertname: StatedoctorAllocationsLost, eval_time: 24h5m }

  - name: a failed fix, for a day, and no other fix
    interval: 5m
    input_series:
      - { series: 'statedoctor_last_start_fixes{instance="a",status="failed"}', values: 2x300 }
      - { series: 'statedoctor_last_start_fixes{instance="b",status="failed"}', values: 0x300 }
      - { series: 'statedoctor_last_start_fixes{instance="b",status="applied"}', values: 2x300 }
      - { series: 'statedoctor_last_start_timestamp_seconds{instance="a"}', values: 0x300 }
      - { series: 'statedoctor_last_start_timestamp_seconds{instance="b"}', values: 0x300 }
    alert_rule_test:
      - alertname: StatedoctorFixFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, status: failed, severity: warning }
            exp_annotations:
              summary: "a: 2 fix(es) failed at the last start of Nomad."
              action: "On the node, run: sudo statedoctor status"
      - { alertname: StatedoctorFixFailed, eval_time: 24h5m }

  - name: a failed hook, until a start that works or the hooks are off
    interval: 5m
    input_series:
      - { series: 'statedoctor_last_start_hook_failed{instance="a",hook="prestart"}', values: 1 1 0 }
      - { series: 'statedoctor_last_start_hook_failed{instance="b",hook="prestart"}', values: 0 0 0 }
      - { series: 'statedoctor_last_start_hook_failed{instance="c",hook="prestart"}', values: 1 1 1 }
      - { series: 'statedoctor_unprotected{instance="a",reason="off"}', values: 0 0 0 }
      - { series: 'statedoctor_unprotected{instance="c",reason="off"}', values: 0 1 1 }
    alert_rule_test:
      - alertname: StatedoctorHookFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, hook: prestart, severity: warning }
            exp_annotations:
              summary: "a: prestart failed at the last start of Nomad, so the node may be unprotected."
              action: "On the node, run: sudo statedoctor status"
      - { alertname: StatedoctorHookFailed, eval_time: 10m }

  - name: a crash loop, and not a start that is under way or a count that hooks left before they were turned off
    interval: 5m
    input_series:
      - { series: 'statedoctor_last_start_unconfirmed_starts{instance="a"}', values: 1 7 0 }
      - { series: 'statedoctor_last_start_unconfirmed_starts{instance="b"}', values: 1 2 0 }
      - { series: 'statedoctor_last_start_unconfirmed_starts{instance="c"}', values: 2 7 7 }
      - { series: 'statedoctor_unprotected{instance="c",reason="off"}', values: 0 1 1 }
    alert_rule_test:
      - alertname: StatedoctorAgentKeepsRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: "a: the Nomad agent did not come up at its last 7 starts."
              action: "On the node, run: sudo statedoctor status"
      - { alertname: StatedoctorAgentKeepsRestarting, eval_time: 10m }

  - name: a scan that cannot run, and not one with results
    interval: 5m
    input_series:
      - { series: 'statedoctor_exit_code{instance="a"}', values: 3x5 0 }
      - { series: 'statedoctor_exit_code{instance="b"}', values: 4x6 }
      - { series: 'statedoctor_exit_code{instance="c"}', values: 1x6 }
    alert_rule_test:
      - { alertname: StatedoctorScanFailed, eval_time: 10m }
      - alertname: StatedoctorScanFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: "a: statedoctor cannot scan the node."
              action: "On the node, run: journalctl -u statedoctor-metrics"
      - { alertname: StatedoctorScanFailed, eval_time: 30m }

  - name: a source that stays unreadable, and not a short outage
    interval: 5m
    input_series:
      - { series: 'statedoctor_source_unavailable{instance="a",source="docker"}', values: 1x14 0 }
      - { series: 'statedoctor_source_unavailable{instance="b",source="server"}', values: 0x9 1x5 }
    alert_rule_test:
      - { alertname: StatedoctorEvidenceMissing, eval_time: 55m }
      - alertname: StatedoctorEvidenceMissing
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, source: docker, severity: warning }
            exp_annotations:
              summary: "a: statedoctor cannot read the source docker, so some checks do not run."
              action: "On the node, run: sudo statedoctor scan"

  - name: a timer that has stopped
    interval: 5m
    input_series:
      - { series: 'statedoctor_scan_timestamp_seconds{instance="a"}', values: 0x12 3900 }
      - { series: 'statedoctor_scan_timestamp_seconds{instance="b"}', values: 0+300x13 }
    alert_rule_test:
      - { alertname: StatedoctorMetricsStale, eval_time: 45m }
      - alertname: StatedoctorMetricsStale
        eval_time: 55m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: "a: statedoctor's metrics are no longer being refreshed."
              action: "On the node, run: systemctl status statedoctor-metrics.timer statedoctor-metrics.service"
      - { alertname: StatedoctorMetricsStale, eval_time: 65m }

  - name: metrics that vanish, and not a host that is down or never had them
    interval: 5m
    input_series:
      - { series: 'statedoctor_exit_code{instance="a",job="node"}', values: 0 0 stale }
      - { series: 'up{instance="a",job="node"}', values: 1x8 }
      - { series: 'statedoctor_exit_code{instance="b",job="node"}', values: 0 0 stale }
      - { series: 'up{instance="b",job="node"}', values: 1 1 0x6 }
      - { series: 'up{instance="c",job="node"}', values: 1x8 }
    alert_rule_test:
      - { alertname: StatedoctorMetricsGone, eval_time: 15m }
      - alertname: StatedoctorMetricsGone
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, job: node, severity: warning }
            exp_annotations:
              summary: "a: node_exporter no longer has statedoctor's metrics."
              action: "Check that its --collector.textfile.directory holds statedoctor.prom."
