package keelmq

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/consume"
	"github.com/keelmq/keelmq/internal/client/wait"
)

// A ConsumeOption configures a call that takes or browses messages. [Selector] applies to all such calls.
// Each other option says where it applies, and a call fails if it is given an option that does not.
// The options for Consume also apply to ConsumeBatch and ConsumeTx.
//
// Selector, [OnSubscribed] and [PausedBy] may be given several times, and all of them apply. If any other
// option is given twice, the later one counts.
type ConsumeOption func(*consumeConfig)

type consumeConfig struct {
	config consume.Config
	call   callKind
	err    error
}

// A callKind is a set of the calls that take messages.
type callKind uint8

const (
	forSingle callKind = 1 << iota // Consume and ConsumeTx
	forBatch
	forReceive
	forTxReceive
	forBrowse

	forConsume = forSingle | forBatch
)

const forever = wait.Forever

var errNoClientID = errors.New("a durable subscription needs jms.clientID in the URL")

func (c *Client) consumeConfig(call callKind, from Destination, options []ConsumeOption) (*consume.Config, error) {
	all := &consumeConfig{config: consume.Defaults(c.config, from.wire), call: call}
	cfg := &all.config
	if cfg.Alert = c.onAlert; call == forBatch {
		cfg.BatchCount, cfg.BatchBytes, cfg.BatchWait = 100, 1<<20, 100*time.Millisecond
	}
	for _, option := range options {
		option(all)
	}
	switch err := cmp.Or(from.check(), all.err); {
	case err != nil:
		return nil, err
	case cfg.Durable != "" && !from.IsTopic():
		return nil, errors.New("only a topic has durable subscriptions")
	case cfg.Durable != "" && c.named == nil:
		return nil, errNoClientID
	case cfg.Ordered && cfg.Workers > 1:
		return nil, errors.New("strict order (Ordered, or jms.nonBlockingRedelivery=false) allows only one worker")
	}
	return cfg, nil
}

func consumeOption(name string, calls callKind, valid bool, need string, set func(*consume.Config)) ConsumeOption {
	return func(c *consumeConfig) {
		switch {
		case c.call&calls == 0:
			c.err = fmt.Errorf("the option %s does not apply to this call", name)
		case !valid:
			c.err = fmt.Errorf("the option %s needs %s", name, need)
		default:
			set(&c.config)
		}
	}
}

// Selector takes only the messages that match a JMS selector, such as "region = 'EU' AND total > 100".
func Selector(expression string) ConsumeOption {
	return func(c *consumeConfig) {
		cfg := &c.config
		switch {
		case strings.TrimSpace(cfg.Selector) == "":
			cfg.Selector = expression
		case strings.TrimSpace(expression) != "":
			cfg.Selector = "(" + cfg.Selector + ") AND (" + expression + ")"
		}
	}
}

// Durable makes Consume or Receive use a durable subscription to a topic, which keeps messages while
// nobody is connected. The name and the URL's jms.clientID identify it. See [Client.Unsubscribe].
func Durable(name string) ConsumeOption {
	return consumeOption("Durable", forConsume|forReceive, name != "", "a name",
		func(cfg *consume.Config) { cfg.Durable = name })
}

// Wait makes Receive give up with [ErrNoMessage] if no message comes within d, which may be 0. Unlike a
// deadline on the context, it does not limit the handler or the acknowledgement.
func Wait(d time.Duration) ConsumeOption {
	return consumeOption("Wait", forReceive|forTxReceive, d >= 0, "a time that is not negative",
		func(cfg *consume.Config) { cfg.Wait = min(d, forever) })
}

// Workers lets Consume run n handlers at once. The default is 1.
func Workers(n int) ConsumeOption {
	return consumeOption("Workers", forConsume, n >= 1 && n <= 100_000, "a number from 1 to 100000",
		func(cfg *consume.Config) { cfg.Workers = n })
}

// Ordered makes Consume keep strict order: nothing is handled while an earlier message waits for a
// retry. Add [Exclusive] if other processes consume the same queue.
func Ordered() ConsumeOption {
	return consumeOption("Ordered", forConsume, true, "", func(cfg *consume.Config) { cfg.Ordered = true })
}

// Exclusive asks the broker to give all of a queue's messages to one Consume at a time.
func Exclusive() ConsumeOption {
	return consumeOption("Exclusive", forConsume, true, "", func(cfg *consume.Config) { cfg.Exclusive = true })
}

// Retry sets how many attempts Consume gives a message in all; 0 means no limit. The pause after a failure
// starts at first and doubles up to longest, plus at most 15% of jitter. Unless the URL has a
// jms.redeliveryPolicy, the default is 7 attempts, with pauses that start at 1 s and add up to 63 s.
func Retry(attempts int, first, longest time.Duration) ConsumeOption {
	valid := attempts >= 0 && first >= 0 && longest >= first
	return consumeOption("Retry", forConsume, valid, "0 <= attempts and 0 <= first <= longest", func(cfg *consume.Config) {
		cfg.Retry = brokerurl.NewRetryPolicy(attempts, first, longest)
	})
}

// MaxHeld caps how many messages wait in Consume for a retry, or for an earlier message of their group.
// At the cap, Consume takes no new messages. The default is 10,000.
func MaxHeld(n int) ConsumeOption {
	return consumeOption("MaxHeld", forConsume, n >= 1 && n <= 1<<24, "a number from 1 to 16777216",
		func(cfg *consume.Config) { cfg.MaxHeld = n })
}

// MaxBytes caps the total size of the unacknowledged messages in Consume. The default is 32 MiB. Consume
// still takes a message that is larger than the cap, but takes nothing else beside it.
func MaxBytes(n int) ConsumeOption {
	return consumeOption("MaxBytes", forConsume, n >= 1, "a positive size", func(cfg *consume.Config) { cfg.MaxBytes = n })
}

// Grace sets how long running handlers may go on after Consume's context has ended. After that, the
// handlers' contexts are cancelled too. The default is 10 s.
func Grace(d time.Duration) ConsumeOption {
	return consumeOption("Grace", forConsume, d >= 0, "a time that is not negative",
		func(cfg *consume.Config) { cfg.Grace = d })
}

// StuckAfter sets how long one of Consume's handlers may run before it is reported and its context
// is cancelled with [ErrStuck]. The default is 10 minutes, and 0 turns the check off.
func StuckAfter(d time.Duration) ConsumeOption {
	return consumeOption("StuckAfter", forConsume, d == 0 || d >= time.Millisecond, "0 or at least 1 ms",
		func(cfg *consume.Config) { cfg.StuckAfter = d })
}

// Batch makes ConsumeBatch call its handler when it has count messages, or when their bodies have
// that many bytes, or when the first has waited for wait. The defaults are 100 messages, 1 MiB and 100 ms.
func Batch(count, bytes int, wait time.Duration) ConsumeOption {
	valid := count >= 1 && count <= 100_000 && bytes >= 1 && wait >= 0
	return consumeOption("Batch", forBatch, valid, "a count from 1 to 100000, a positive size and a wait that is not negative",
		func(cfg *consume.Config) {
			cfg.BatchCount, cfg.BatchBytes, cfg.BatchWait = count, bytes, min(wait, forever)
		})
}

// OnSubscribed makes Consume call f each time the broker has accepted its subscription: at the start
// and after every outage. From then on a topic's messages reach it. f must return quickly.
func OnSubscribed(f func()) ConsumeOption {
	return consumeOption("OnSubscribed", forConsume, f != nil, "a function", func(cfg *consume.Config) { cfg.OnSubscribed = append(cfg.OnSubscribed, f) })
}

// PausedBy lets gate pause and resume Consume. With several gates, Consume runs while all are open.
func PausedBy(gate *Gate) ConsumeOption {
	return consumeOption("PausedBy", forConsume, gate != nil, "a gate", func(cfg *consume.Config) { cfg.Gates = append(cfg.Gates, &gate.gate) })
}

// A Gate pauses and resumes any number of consumers; see [PausedBy]. The zero Gate is open.
type Gate struct{ gate consume.Gate }

// Pause makes the gate's consumers stop fetching and start no more handlers. Running handlers carry on.
func (g *Gate) Pause() { g.gate.SetPaused(true) }

// Resume undoes Pause.
func (g *Gate) Resume() { g.gate.SetPaused(false) }
