rule_files: [../../../../packaging/alerts.yml]
tests:
  - name: a healthy cluster with a full cache and old dead letters
    interval: 1m
    input_series:
      - {series: 'up{job="keelmq",instance="a"}', values: 1x20}
      - {series: 'keelmq_leader{job="keelmq",instance="a"}', values: 1x20}
      - {series: 'keelmq_leader{job="keelmq",instance="b"}', values: 0x20}
      - {series: keelmq_watchdog_stalled, values: 0x20}
      - {series: keelmq_scrape_complete, values: 1x20}
      - {series: keelmq_certificate_expiring, values: 0x20}
      - {series: keelmq_certificate_expiry_timestamp_seconds, values: 9000000x20}
      - {series: keelmq_disk_free_bytes, values: 50x20}
      - {series: keelmq_disk_size_bytes, values: 100x20}
      - {series: keelmq_disk_full, values: 0x20}
      - {series: keelmq_blocked_producers, values: 0x20}
      - {series: 'keelmq_limit_used{limit="cache"}', values: 100x20}
      - {series: 'keelmq_limit_max{limit="cache"}', values: 100x20}
      - {series: 'keelmq_memory_share_used_bytes{share="cache"}', values: 100x20}
      - {series: 'keelmq_memory_share_max_bytes{share="cache"}', values: 100x20}
      - {series: keelmq_oldest_transaction_age_seconds, values: 2x20}
      - {series: 'keelmq_queue_oldest_message_age_seconds{queue="orders"}', values: 3x20}
      - {series: 'keelmq_queue_oldest_message_age_seconds{queue="ActiveMQ.DLQ"}', values: 9000x20}
      - {series: 'keelmq_queue_oldest_message_age_seconds{queue="DLQ.orders"}', values: 9000x20}
      - {series: keelmq_queue_quota_used_ratio, values: 0.1x20}
      - {series: keelmq_subscription_oldest_message_age_seconds, values: 90000x20}
      - {series: keelmq_subscription_consumers, values: 1x20}
      - {series: keelmq_dead_lettered_total, values: 7x20}
      - {series: keelmq_dropped_total, values: 7x20}
      - {series: 'keelmq_departures_total{reason="no_subscriber"}', values: 0+1x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}

  - name: everything wrong at once
    interval: 1m
    input_series:
      - {series: 'up{job="keelmq",instance="a"}', values: 0x20}
      - {series: 'keelmq_leader{job="keelmq",instance="b"}', values: 0x20}
      - {series: keelmq_watchdog_stalled, values: 0x20}
      - {series: keelmq_scrape_complete, values: 0x20}
      - {series: keelmq_certificate_expiring, values: 1x20}
      - {series: keelmq_certificate_expiry_timestamp_seconds, values: 60x20}
      - {series: keelmq_disk_free_bytes, values: 5x20}
      - {series: keelmq_disk_size_bytes, values: 100x20}
      - {series: keelmq_disk_full, values: 0x20}
      - {series: keelmq_blocked_producers, values: 2x20}
      - {series: 'keelmq_limit_used{limit="consumers"}', values: 90x20}
      - {series: 'keelmq_limit_max{limit="consumers"}', values: 100x20}
      - {series: 'keelmq_memory_share_used_bytes{share="clients"}', values: 90x20}
      - {series: 'keelmq_memory_share_max_bytes{share="clients"}', values: 100x20}
      - {series: keelmq_oldest_transaction_age_seconds, values: 0+60x20}
      - {series: 'keelmq_queue_oldest_message_age_seconds{queue="orders"}', values: 600+60x20}
      - {series: keelmq_queue_quota_used_ratio, values: 0.9x20}
      - {series: keelmq_subscription_oldest_message_age_seconds, values: 90000x20}
      - {series: keelmq_subscription_consumers, values: 0x20}
      - {series: keelmq_dead_lettered_total, values: 0+1x20}
      - {series: keelmq_dropped_total, values: 0+1x20}
      - {series: 'keelmq_departures_total{reason="unrouted"}', values: 0+1x20}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 16}]
    alert_rule_test:
      - alertname: KeelMQQueueNotDraining
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, queue: orders}
            exp_annotations:
              summary: The oldest message in orders has waited 25m 0s
              description: keelmq explain, or the queue's page in the console, says why.
