# Alert rules for roundserve, on any backend.
#
# Drift is how far a round's last hour is from the day before that hour. It is measured from 0 to 1, as the part of the
# answers that would have to move to make the two alike. A round is held only against its own past, so a promotion
# raises no alert, and both periods need 500 answers, so that chance raises none.
groups:
  - name: roundserve-drift
    rules:
      - record: roundserve:labels:last_hour
        expr: sum by (task, round, label) (increase(roundserve_labels_total[1h]))
      - record: roundserve:labels:day_before
        expr: sum by (task, round, label) (increase(roundserve_labels_total[1d] offset 1h))
      - record: roundserve:scores:last_hour
        expr: sum by (task, round, bin) (increase(roundserve_scores_total[1h]))
      - record: roundserve:scores:day_before
        expr: sum by (task, round, bin) (increase(roundserve_scores_total[1d] offset 1h))

      - record: roundserve:answers:last_hour
        expr: sum by (task, round) (roundserve:labels:last_hour) >= 500
      - record: roundserve:answers:day_before
        expr: sum by (task, round) (roundserve:labels:day_before) >= 500
      - record: roundserve:label_share:last_hour
        expr: roundserve:labels:last_hour / ignoring (label) group_left roundserve:answers:last_hour
      - record: roundserve:label_share:day_before
        expr: roundserve:labels:day_before / ignoring (label) group_left roundserve:answers:day_before
      - record: roundserve:score_share:last_hour
        expr: >-
          roundserve:scores:last_hour
          / ignoring (bin) group_left () (sum by (task, round) (roundserve:scores:last_hour) >= 500)
      - record: roundserve:score_share:day_before
        expr: >-
          roundserve:scores:day_before
          / ignoring (bin) group_left () (sum by (task, round) (roundserve:scores:day_before) >= 500)
      - record: roundserve:pass_rate:last_hour
        expr: >-
          sum by (task, round, label) (increase(roundserve_passed_labels_total[1h]))
          / ignoring (label) group_left roundserve:answers:last_hour
      - record: roundserve:pass_rate:day_before
        expr: >-
          sum by (task, round, label) (increase(roundserve_passed_labels_total[1d] offset 1h))
          / ignoring (label) group_left roundserve:answers:day_before

      # A label or a bin that only one of the periods has counts with its whole share.
      - record: roundserve:label_drift
        expr: >-
          sum by (task, round) (
            abs(roundserve:label_share:last_hour - roundserve:label_share:day_before)
            or roundserve:label_share:last_hour or roundserve:label_share:day_before
          ) / 2
          and roundserve:answers:last_hour and roundserve:answers:day_before
      - record: roundserve:score_drift
        expr: >-
          sum by (task, round) (
            abs(roundserve:score_share:last_hour - roundserve:score_share:day_before)
            or roundserve:score_share:last_hour or roundserve:score_share:day_before
          ) / 2
          and on (task, round) roundserve:score_share:last_hour and on (task, round) roundserve:score_share:day_before
      - record: roundserve:pass_rate_drift
        expr: >-
          (
            abs(roundserve:pass_rate:last_hour - roundserve:pass_rate:day_before)
            or roundserve:pass_rate:last_hour or roundserve:pass_rate:day_before
          )
          and on (task, round) roundserve:answers:last_hour and on (task, round) roundserve:answers:day_before

      - alert: RoundserveLabelDrift
        expr: roundserve:label_drift > 0.15
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The mix of labels of {{ $labels.task }}/{{ $labels.round }} has moved since the day before.
      - alert: RoundserveScoreDrift
        expr: roundserve:score_drift > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The spread of scores of {{ $labels.task }}/{{ $labels.round }} has moved since the day before.
      - alert: RoundservePassRateDrift
        expr: roundserve:pass_rate_drift > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The share of texts that pass {{ $labels.label }} in {{ $labels.task }}/{{ $labels.round }} has moved.

  - name: roundserve-drops
    rules:
      # A counter appears with its first drops, which increase() cannot see.
      - alert: RoundserveRecordingDrops
        expr: >-
          sum by (task, round, reason) (
            increase(roundserve_recording_dropped_total[15m]) > 0
            or (roundserve_recording_dropped_total unless last_over_time(roundserve_recording_dropped_total[1h] offset 15m))
          )
        labels:
          severity: warning
        annotations:
          summary: Traffic of {{ $labels.task }}/{{ $labels.round }} is not being stored ({{ $labels.reason }}).
      - record: roundserve:shadow_dropped:rate15m
        expr: sum by (task, round) (rate(roundserve_shadow_dropped_total[15m]))
      - record: roundserve:shadow_requests:rate15m
        expr: sum by (task, round) (rate(roundserve_shadow_requests_total[15m]))
      - alert: RoundserveShadowBehind
        expr: >-
          roundserve:shadow_dropped:rate15m > 0
          unless roundserve:shadow_requests:rate15m >= roundserve:shadow_dropped:rate15m
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The shadow {{ $labels.task }}/{{ $labels.round }} misses over half of the requests.
