# The policies that the acceptance cases need. Every other name keeps the defaults.
destinations: ["Consumer.A.VirtualTopic.Policy.Declared,Consumer.B.VirtualTopic.Policy.Declared"]
virtual-topics:
  - topic: VirtualTopic.>
  - {topic: Policy.Aware.>, selector-aware: true}
stamp-user: true
policies:
  - queue: Policy.StrictPrefetch.>
    strict-prefetch: true
  - queue: Policy.Priority.>
    priority-order: true
  - queue: Policy.OwnDeadLetters.>
    dead-letter: {prefix: DLQ., non-persistent: true}
  - queue: Policy.Redelivery.>
    redelivery: {max: 2, delay: 1s}
  - queue: Policy.Advised.>
    advisories: [no-consumer, delivered, consumed]
  - topic: Policy.Advised.>
    advisories: [no-consumer, delivered, consumed, slow-consumer, discarded]
  - queue: Policy.Full.>
    advisories: [full]
    max-bytes: 10 KiB
  - queue: Policy.Prefetch.>
    prefetch: 2
  - queue: Policy.Pull.>
    prefetch: 0
  - queue: Policy.Exclusive.>
    exclusive: true
  - queue: Policy.DeadLetterTtl.>
    dead-letter: {queue: Policy.DeadLetterTtl.DLQ, ttl: 300ms}
  - topic: Policy.PerSubscription.>
    dead-letter: {per-subscription: true}
  - queue: Policy.AckTimeout.>
    slow-consumer: {ack-timeout: 2s}
  - queue: Policy.AbortConnection.>
    slow-consumer: {ack-timeout: 2s, close-connection: true}
  - topic: Policy.AbortAfter.>
    slow-consumer: {abort-after: 1s}
  - topic: Policy.RetainLast.>
    retain-last: true
  - topic: Policy.RetainCount.>
    retain-messages: 3
  - topic: Policy.RetainBytes.>
    retain-bytes: 50000
  - topic: Policy.RetainFor.>
    retain-for: 1h
  - topic: Policy.RetainBriefly.>
    retain-for: 100ms
  - queue: Policy.Unmatched.In
    keep-unmatched: true
    forward: {queue: Policy.Unmatched.Large, selector: amount > 100}
  - queue: Policy.Forward.In
    forward:
      - topic: Policy.Forward.All
      - {queue: Policy.Forward.Large, selector: amount > 100}

  # ActiveMQ has these only as plug-ins for the whole broker.
  - queue: Policy.Persistent.>
    persistence: always
  - queue: Policy.Lifetime.>
    default-ttl: 1h
    max-ttl: 2h

  # ActiveMQ has nothing like these.
  - queue: Policy.Capped.>
    max-unsettled: 10
  - queue: Policy.Quota.>
    max-messages: 3
    full-timeout: 200ms
