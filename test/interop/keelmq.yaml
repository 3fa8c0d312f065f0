# The policies that the acceptance cases need. Every other name keeps the defaults.
policies:
  - queue: Policy.StrictPrefetch.>
    strict-prefetch: true
  - queue: Policy.Priority.>
    priority-order: true
  - queue: Policy.OwnDeadLetters.>
    dead-letter: {prefix: DLQ., non-persistent: true}
  - queue: Policy.Redelivery.>
    redelivery: {max: 2, delay: 1s}
  - topic: Policy.RetainLast.>
    retain-last: true
  - queue: Policy.Forward.In
    forward:
      - topic: Policy.Forward.All
      - {queue: Policy.Forward.Large, selector: amount > 100}

  # ActiveMQ has nothing like these.
  - queue: Policy.Capped.>
    max-unsettled: 10
  - queue: Policy.Quota.>
    max-messages: 3
    full-timeout: 200ms
