// Package consume takes messages from a broker. Run feeds a pool of workers, and retries what they fail on.
// Receive, Browse, Request and TxReceiver take one message at a time. All of them pass messages on as they
// arrived, and leave decoding to the caller.
package consume

import (
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Config describes one call that takes or browses messages. The client's options document most fields.
type Config struct {
	Client *brokerurl.Config
	From   openwire.Destination
	// Alert is told of a message whose handler is stuck, or that the broker drops.
	Alert func(*openwire.MessageDispatch, error)

	Selector, Durable string
	Wait              time.Duration // negative: until the context ends

	// The rest is for Run.
	Transacted         bool // the handler acknowledges each message in a transaction
	Exclusive, Ordered bool
	Workers            int
	Retry              brokerurl.RetryPolicy
	MaxHeld, MaxBytes  int
	Grace, StuckAfter  time.Duration
	Gates              []*Gate
	OnSubscribed       []func()

	BatchCount, BatchBytes int
	BatchWait              time.Duration
}

// Defaults returns the configuration of a call that has no options.
func Defaults(client *brokerurl.Config, from openwire.Destination) Config {
	return Config{
		Client: client, From: from, Wait: -1, Exclusive: client.Exclusive, Ordered: client.Ordered, Workers: 1, Retry: client.Retry,
		MaxHeld: 10_000, MaxBytes: 32 << 20, Grace: 10 * time.Second, StuckAfter: 10 * time.Minute, BatchCount: 1,
	}
}

func (cfg *Config) consumerInfo(window int) *openwire.ConsumerInfo {
	return &openwire.ConsumerInfo{
		PrefetchSize: int32(window), Selector: cfg.Selector, SubscriptionName: cfg.Durable,
		Retroactive: cfg.Client.Retroactive, MaximumPendingMessageLimit: int32(cfg.Client.PendingLimit),
		DispatchAsync: true, // otherwise the broker's queue would stop whenever this client stops reading
	}
}

// waitUntil returns when a wait that starts now must end, or the zero time if it has no limit.
func (cfg *Config) waitUntil() time.Time {
	if cfg.Wait < 0 {
		return time.Time{}
	}
	return time.Now().Add(cfg.Wait)
}

func expired(client *brokerurl.Config, d *openwire.MessageDispatch) bool {
	expiration := d.Message.Expiration
	return expiration > 0 && client.CheckExpiry && time.Now().UnixMilli() > expiration
}

// FirstAttempt returns the number of the first attempt in this client, which follows the broker's earlier deliveries.
func FirstAttempt(d *openwire.MessageDispatch) int { return int(max(d.RedeliveryCounter, 0)) + 1 }
