# Alert rules for `tokenwheel exporter` or `tokenwheel serve`. Give each deployment a job of its own.
# One cause gives one kind of alert: a stall silences its clusters, and a failing cluster what is in it.
# The last line of each expression adds the label `deployment`, for the command in its description.
groups:
  - name: tokenwheel
    rules:
      - alert: TokenwheelMetricsMissing
        expr: |
          (max by (job) (max_over_time(tokenwheel_info[1d])) unless on (job) tokenwheel_info)
          or on () absent(tokenwheel_info)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: tokenwheel gives no metrics, so its other alerts are blind.
          description: Check that the exporter runs. Its log says if it cannot read the table.

      - alert: TokenwheelStalled
        expr: |
          (max by (job) (tokenwheel_stalled) == 1)
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Passes have stopped, so tokenwheel renews nothing.
          description: Check the stack's schedule, or that `tokenwheel serve` is running. `tokenwheel run --name {{ $labels.deployment }}` does the work now.

      - alert: TokenwheelClusterFailing
        expr: |
          (
            max by (job, cluster) (tokenwheel_cluster_state{state="failing"})
            unless on (job) tokenwheel_stalled == 1
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The cluster {{ $labels.cluster }} is failing, and nothing in it is renewed.
          description: '`tokenwheel status --cluster {{ $labels.cluster }} --name {{ $labels.deployment }}` gives the reason and the next step.'

      - alert: TokenwheelAwsWorkFailing
        expr: |
          (
            max by (job) (tokenwheel_aws_failing) == 1
            unless on (job) tokenwheel_stalled == 1
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The work outside clusters is failing, so new clusters and values in Secrets Manager go unnoticed.
          description: '`tokenwheel status --name {{ $labels.deployment }}` gives the reason and the next step.'

      - alert: TokenwheelAccessAtRisk
        expr: |
          (max by (job, cluster) (tokenwheel_cluster_access_at_risk) == 1)
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: tokenwheel will soon lose its access to {{ $labels.cluster }}.
          description: Renew its kubeconfig, or run `tokenwheel clusters add {{ $labels.cluster }} --name {{ $labels.deployment }}`.

      - alert: TokenwheelSlotFailing
        expr: |
          (
            max by (job, team, credential, cluster) (tokenwheel_slot_state{state="failing"})
            unless on (job, cluster) tokenwheel_cluster_state{state="failing"}
            unless on (job, cluster) label_replace(tokenwheel_aws_failing == 1, "cluster", "@aws", "", "")
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.credential }} is failing in {{ $labels.cluster }}.'
          description: '`tokenwheel status --credential {{ $labels.credential }} --cluster {{ $labels.cluster }} --name {{ $labels.deployment }}` gives the reason and the next step.'

      # This and the next fire whatever the cause, since consumers are about to lose a working value.
      - alert: TokenwheelSlotAtRisk
        expr: |
          (
            max by (job, team, credential, cluster) (tokenwheel_slot_state{state!="offline"})
            and on (job, credential, cluster) tokenwheel_slot_at_risk == 1
            unless on (job, credential, cluster) tokenwheel_slot_expiry_timestamp_seconds <= time()
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.credential }} in {{ $labels.cluster }} is near expiry, and has not been renewed.'
          description: '`tokenwheel status --credential {{ $labels.credential }} --cluster {{ $labels.cluster }} --name {{ $labels.deployment }}` says when it expires, and why.'

      - alert: TokenwheelSlotExpired
        expr: |
          (
            max by (job, team, credential, cluster) (tokenwheel_slot_state{state="failing"})
            and on (job, credential, cluster) tokenwheel_slot_expiry_timestamp_seconds <= time()
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.credential }} in {{ $labels.cluster }} has expired.'
          description: '`tokenwheel status --credential {{ $labels.credential }} --cluster {{ $labels.cluster }} --name {{ $labels.deployment }}` gives the reason and the next step.'

      # What a consumer holds is what expires. These two fire unless one of the two above does for the same slot.
      - alert: TokenwheelDeliveryAtRisk
        expr: |
          (
            max by (job, team, delivery, cluster, credential, source_cluster) (
              tokenwheel_delivery_at_risk == 1 and tokenwheel_delivery_expiry_timestamp_seconds > time()
            )
            unless on (job, credential, source_cluster) label_replace(
              tokenwheel_slot_state{state!="offline"} and on (job, credential, cluster) tokenwheel_slot_at_risk == 1,
              "source_cluster", "$1", "cluster", "(.*)"
            )
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The delivery {{ $labels.delivery }} in {{ $labels.cluster }} holds a value that is near expiry.
          description: '`tokenwheel status --cluster {{ $labels.cluster }} --name {{ $labels.deployment }}` says when it expires, and why.'

      - alert: TokenwheelDeliveryExpired
        expr: |
          (
            max by (job, team, delivery, cluster, credential, source_cluster) (
              tokenwheel_delivery_at_risk == 1 and tokenwheel_delivery_expiry_timestamp_seconds <= time()
            )
            unless on (job, credential, source_cluster) label_replace(
              tokenwheel_slot_state{state="failing"}
              and on (job, credential, cluster) tokenwheel_slot_expiry_timestamp_seconds <= time(),
              "source_cluster", "$1", "cluster", "(.*)"
            )
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        labels: { severity: critical }
        annotations:
          summary: The delivery {{ $labels.delivery }} in {{ $labels.cluster }} holds a value that has expired.
          description: '`tokenwheel status --cluster {{ $labels.cluster }} --name {{ $labels.deployment }}` gives the reason and the next step.'

      - alert: TokenwheelDeliveryFailing
        expr: |
          (
            max by (job, team, delivery, cluster) (tokenwheel_delivery_objects{state="failing"})
            unless on (job, cluster) tokenwheel_cluster_state{state="failing"}
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The delivery {{ $labels.delivery }} is failing for {{ $value }} of its objects in {{ $labels.cluster }}.
          description: '`tokenwheel status --cluster {{ $labels.cluster }} --state failing --name {{ $labels.deployment }}` names them, with the reason.'

      - alert: TokenwheelWatchedObjectFailing
        expr: |
          (
            max by (job, kind, cluster) (tokenwheel_watched_objects{state="failing"})
            unless on (job, cluster) tokenwheel_cluster_state{state="failing"}
          )
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A {{ $labels.kind }} that tokenwheel watches in {{ $labels.cluster }} is failing.
          description: '`tokenwheel status --cluster {{ $labels.cluster }} --state failing --name {{ $labels.deployment }}` names it, with the reason.'

      - alert: TokenwheelRevocationOverdue
        expr: |
          (max by (job, team, credential, cluster) (tokenwheel_owed_revocations{state="failing"}))
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A value of {{ $labels.credential }} in {{ $labels.cluster }} should be dead, and may still work.
          description: '`tokenwheel status --credential {{ $labels.credential }} --name {{ $labels.deployment }}` says what holds up its revocation.'

      - alert: TokenwheelRemovalsHeld
        expr: |
          (max by (job) (tokenwheel_held_removals) > 0)
          * on (job) group_left (deployment) topk by (job) (1, tokenwheel_info)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} removals wait for a person.'
          description: Read `tokenwheel status --state removing --name {{ $labels.deployment }}`. Restore the configuration, or run `tokenwheel sweep --confirm --name {{ $labels.deployment }}`.
