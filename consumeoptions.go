package keelmq

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// A ConsumeOption configures a call that takes or browses messages. [Selector] suits all of them. Each
// of the others says where it applies, and a call fails if given one that does not. Those for Consume
// are for ConsumeBatch and ConsumeTx too.
//
// Selector, [OnSubscribed] and [PausedBy] may be given several times, and all apply. Any other option
// replaces an earlier one of its kind.
type ConsumeOption func(*consumeConfig)

// A use is a set of the calls that take messages.
type use uint8

const (
	forSingle use = 1 << iota // Consume and ConsumeTx
	forBatch
	forReceive
	forTxReceive
	forBrowse

	forConsume = forSingle | forBatch
)

type consumeConfig struct {
	use use
	err error

	selector, durable string
	exclusive         bool
	wait              time.Duration // negative: as long as the context

	workers      int
	ordered      bool
	retry        retryPolicy
	maxHeld      int
	maxBytes     int
	grace        time.Duration
	stuckAfter   time.Duration
	gates        []*Gate
	onSubscribed []func()

	batchCount, batchBytes int
	batchWait              time.Duration
}

func (c *Client) consumeConfig(u use, from Destination, options []ConsumeOption) (*consumeConfig, error) {
	cfg := &consumeConfig{
		use: u, exclusive: c.exclusive, wait: -1,
		workers: 1, ordered: c.ordered, retry: c.retry, maxHeld: 10_000, maxBytes: 32 << 20,
		grace: 10 * time.Second, stuckAfter: 10 * time.Minute, batchCount: 1,
	}
	if u == forBatch {
		cfg.batchCount, cfg.batchBytes, cfg.batchWait = 100, 1<<20, 100*time.Millisecond
	}
	for _, option := range options {
		option(cfg)
	}
	switch err := from.check(); {
	case err != nil:
		return nil, err
	case cfg.err != nil:
		return nil, cfg.err
	case cfg.durable != "" && !from.IsTopic():
		return nil, errors.New("only a topic has durable subscriptions")
	case cfg.durable != "" && c.named == nil:
		return nil, errNoClientID
	case cfg.ordered && cfg.workers > 1:
		return nil, errors.New("strict order (Ordered, or jms.nonBlockingRedelivery=false) allows only one worker")
	}
	return cfg, nil
}

var errNoClientID = errors.New("a durable subscription needs jms.clientID in the URL")

func consumeOption(name string, uses use, valid bool, need string, set func(*consumeConfig)) ConsumeOption {
	return func(cfg *consumeConfig) {
		switch {
		case cfg.use&uses == 0:
			cfg.err = fmt.Errorf("the option %s does not apply to this call", name)
		case !valid:
			cfg.err = fmt.Errorf("the option %s needs %s", name, need)
		default:
			set(cfg)
		}
	}
}

// Selector takes only the messages that match a JMS selector, such as "region = 'EU' AND total > 100".
func Selector(expression string) ConsumeOption {
	return func(cfg *consumeConfig) {
		switch {
		case strings.TrimSpace(cfg.selector) == "":
			cfg.selector = expression
		case strings.TrimSpace(expression) != "":
			cfg.selector = "(" + cfg.selector + ") AND (" + expression + ")"
		}
	}
}

// Durable makes Consume or Receive use a durable subscription to a topic, which keeps messages while
// nobody is connected. The name and the URL's jms.clientID identify it. See [Client.Unsubscribe].
func Durable(name string) ConsumeOption {
	return consumeOption("Durable", forConsume|forReceive, name != "", "a name",
		func(cfg *consumeConfig) { cfg.durable = name })
}

// Wait makes Receive give up with [ErrNoMessage] after d, which may be 0. Unlike a deadline on the
// context, it cannot cut short the handler or the acknowledgement.
func Wait(d time.Duration) ConsumeOption {
	return consumeOption("Wait", forReceive|forTxReceive, d >= 0, "a time that is not negative",
		func(cfg *consumeConfig) { cfg.wait = min(d, unbounded) })
}

// Workers lets Consume run n handlers at once. The default is 1.
func Workers(n int) ConsumeOption {
	return consumeOption("Workers", forConsume, n >= 1 && n <= 100_000, "a number from 1 to 100000",
		func(cfg *consumeConfig) { cfg.workers = n })
}

// Ordered makes Consume keep strict order: nothing is handled while an earlier message waits for a
// retry. Add [Exclusive] if other processes consume the same queue.
func Ordered() ConsumeOption {
	return consumeOption("Ordered", forConsume, true, "", func(cfg *consumeConfig) { cfg.ordered = true })
}

// Exclusive asks the broker to give all of a queue's messages to one Consume at a time.
func Exclusive() ConsumeOption {
	return consumeOption("Exclusive", forConsume, true, "", func(cfg *consumeConfig) { cfg.exclusive = true })
}

// Retry sets how often Consume tries a message in all, or 0 for no limit. The pause after a failure
// starts at first and doubles up to longest, plus at most 15% of jitter. The default is 7 attempts
// from 1 s, which spans 63 s, unless the URL has a jms.redeliveryPolicy.
func Retry(attempts int, first, longest time.Duration) ConsumeOption {
	valid := attempts >= 0 && first >= 0 && longest >= first
	return consumeOption("Retry", forConsume, valid, "0 <= attempts and 0 <= first <= longest", func(cfg *consumeConfig) {
		cfg.retry = defaultRetry
		cfg.retry.attempts, cfg.retry.first, cfg.retry.base, cfg.retry.limit = attempts, min(first, unbounded), first, min(longest, unbounded)
	})
}

// MaxHeld caps the messages that wait in Consume for a retry or for their group's turn. At the cap
// it takes no new ones. The default is 10,000.
func MaxHeld(n int) ConsumeOption {
	return consumeOption("MaxHeld", forConsume, n >= 1 && n <= 1<<24, "a number from 1 to 16777216",
		func(cfg *consumeConfig) { cfg.maxHeld = n })
}

// MaxBytes caps the size of the unacknowledged messages in Consume. The default is 32 MiB. A larger
// message is still taken, alone.
func MaxBytes(n int) ConsumeOption {
	return consumeOption("MaxBytes", forConsume, n >= 1, "a positive size", func(cfg *consumeConfig) { cfg.maxBytes = n })
}

// Grace sets how long running handlers may go on after Consume's context has ended, before their own
// is cancelled. The default is 10 s.
func Grace(d time.Duration) ConsumeOption {
	return consumeOption("Grace", forConsume, d >= 0, "a time that is not negative",
		func(cfg *consumeConfig) { cfg.grace = d })
}

// StuckAfter sets how long one of Consume's handlers may run before it is reported and its context
// is cancelled with [ErrStuck]. The default is 10 minutes, and 0 turns the check off.
func StuckAfter(d time.Duration) ConsumeOption {
	return consumeOption("StuckAfter", forConsume, d == 0 || d >= time.Millisecond, "0 or at least 1 ms",
		func(cfg *consumeConfig) { cfg.stuckAfter = d })
}

// Batch makes ConsumeBatch call its handler when it has count messages, or when their bodies have
// that many bytes, or when the first has waited for wait. The defaults are 100 messages, 1 MiB and 100 ms.
func Batch(count, bytes int, wait time.Duration) ConsumeOption {
	valid := count >= 1 && count <= 100_000 && bytes >= 1 && wait >= 0
	return consumeOption("Batch", forBatch, valid, "a count from 1 to 100000, a positive size and a wait that is not negative",
		func(cfg *consumeConfig) {
			cfg.batchCount, cfg.batchBytes, cfg.batchWait = count, bytes, min(wait, unbounded)
		})
}

// OnSubscribed makes Consume call f each time the broker has accepted its subscription: at the start
// and after every outage. From then on a topic's messages reach it. f must return quickly.
func OnSubscribed(f func()) ConsumeOption {
	return consumeOption("OnSubscribed", forConsume, f != nil, "a function", func(cfg *consumeConfig) { cfg.onSubscribed = append(cfg.onSubscribed, f) })
}

func (cfg *consumeConfig) waitUntil() time.Time {
	if cfg.wait < 0 {
		return time.Time{}
	}
	return time.Now().Add(cfg.wait)
}
