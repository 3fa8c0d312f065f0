# Example Prometheus alert rules for KeelMQ. They expect one scrape job, named keelmq, for each broker or cluster.
# The thresholds are starting points: set them from what your queues normally do.
groups:
  - name: keelmq-broker
    rules:
      - alert: KeelMQDown
        expr: up{job="keelmq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: KeelMQNoLeader
        expr: max by (job) (keelmq_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} serves clients

      - alert: KeelMQStuck
        expr: keelmq_watchdog_stalled == 1 or keelmq_scrape_complete == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stuck: its log says where"

      - alert: KeelMQSettingsDiffer
        expr: keelmq_member_setting_differs == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} and node {{ $labels.member }} differ in {{ $labels.setting }}"

      - alert: KeelMQSettingsFileRefused
        expr: keelmq_settings_file_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its file of settings: its log says why"

      - alert: KeelMQDiskLow
        expr: keelmq_disk_free_bytes / keelmq_disk_size_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk free"

      - alert: KeelMQCertificateExpiring
        expr: keelmq_certificate_expiring == 1
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.setting }} on {{ $labels.instance }} is due for renewal

      - alert: KeelMQCertificateExpired
        expr: keelmq_certificate_expiry_timestamp_seconds < time()
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.setting }} on {{ $labels.instance }} has expired, so new connections fail

      - alert: KeelMQLDAPServerDown
        expr: keelmq_ldap_server_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the LDAP server {{ $labels.server }}: its log says why"

      - alert: KeelMQSendsBlocked
        expr: keelmq_disk_full == 1 or keelmq_blocked_producers > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Sends to {{ $labels.instance }} wait for room on its disk or in a queue

      # The cache is left out: it is meant to fill.
      - alert: KeelMQLimitNear
        expr: keelmq_limit_used{limit!="cache"} / keelmq_limit_max > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of limits.{{ $labels.limit }}"

      # The other shares are meant to fill. This one refuses new clients when it is full.
      - alert: KeelMQMemoryForClientsLow
        expr: keelmq_memory_share_used_bytes{share="clients"} / keelmq_memory_share_max_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory for clients"

      - alert: KeelMQTransactionOld
        expr: keelmq_oldest_transaction_age_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open or in doubt for {{ $value | humanizeDuration }}

  - name: keelmq-messages
    rules:
      - alert: KeelMQQueueNotDraining
        expr: keelmq_queue_oldest_message_age_seconds{queue!~"ActiveMQ\\.DLQ|DLQ\\..*"} > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The oldest message in {{ $labels.queue }} has waited {{ $value | humanizeDuration }}
          description: keelmq explain, or the queue's page in the console, says why.

      - alert: KeelMQQueueNearQuota
        expr: keelmq_queue_quota_used_ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} is {{ $value | humanizePercentage }} full"

      - alert: KeelMQSubscriptionAbandoned
        expr: keelmq_subscription_oldest_message_age_seconds > 86400 and keelmq_subscription_consumers == 0
        labels: {severity: warning}
        annotations:
          summary: Subscription {{ $labels.client_id }}:{{ $labels.subscription }} has kept messages for over a day

      - alert: KeelMQDeadLetters
        expr: increase(keelmq_dead_lettered_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages were dead-lettered in the last 10 minutes

      - alert: KeelMQSlowSubscriber
        expr: increase(keelmq_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Topic messages were dropped for a slow subscriber: the log names it"

      - alert: KeelMQMessagesDiscarded
        expr: increase(keelmq_departures_total{reason=~"rejected|unrouted"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages were discarded as {{ $labels.reason }}: keelmq departures says where"
