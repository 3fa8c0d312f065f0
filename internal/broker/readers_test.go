package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// The model's workloads are small. These have deep queues, many selectors and many queues for each consumer,
// so that they reach shared searches, turns, and returned messages that take several pages.
func TestManyReadersGetEachMessageOnceAndInOrder(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(*seeds/4, 1); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			c := newCrowd(t, seed)
			actions := []func(){c.send, c.send, c.subscribe, c.subscribe, c.acknowledge, c.acknowledge, c.acknowledge, c.close, c.rest}
			for range 150 {
				actions[c.random.IntN(len(actions))]()
				c.Stir(c.random, c.random.IntN(40))
			}
			c.finish()
		})
	}
}

// crowd is consumers with selectors on a few queues, and what each should get.
type crowd struct {
	*app
	random       *rand.Rand
	queues, keys int
	// letters has each message, at its sequence number less one. waiting has each queue's numbers that are not acknowledged.
	letters []*letter
	waiting map[string][]int64
	readers []*crowdReader
}

type letter struct {
	queue, key string
	expiration int64
	holder     *crowdReader
	done       bool
}

type crowdReader struct {
	*session.Receiver
	// queue is empty for a consumer of all queues, and keys for one without a selector.
	queue    string
	keys     []string
	prefetch int
	held     []model.Delivery
}

func (r *crowdReader) wants(l *letter) bool {
	return (r.queue == "" || r.queue == l.queue) && (r.keys == nil || slices.Contains(r.keys, l.key))
}

func newCrowd(t *testing.T, seed uint64) *crowd {
	b, random := newBroker(t), rand.New(rand.NewPCG(seed, 7))
	b.cfg.SegmentBytes, b.cfg.Broker.Limits.CacheBytes = 1<<20, []int{64 << 10, 1 << 20, 64 << 20}[random.IntN(3)]
	b.cfg.Broker.Policy = func(model.Destination) model.Policy {
		p := model.DefaultPolicy()
		p.DeadLetter.DiscardExpired = true
		return p
	}
	b.start(0)
	return &crowd{app: b.connect("app"), random: random, queues: []int{1, 1, 2, 20}[random.IntN(4)], keys: 2 + random.IntN(30), waiting: map[string][]int64{}}
}

func (c *crowd) queue() string { return fmt.Sprint("q.", c.random.IntN(c.queues)) }
func (c *crowd) key() string   { return fmt.Sprint("k", c.random.IntN(c.keys)) }

func (c *crowd) send() {
	queue, expires := c.queue(), c.random.IntN(4) == 0
	c.sendMany([]int{1, 1, 1, 5, 5, 100, 100, 2500}[c.random.IntN(8)], queue, nil, func(_ int, m *model.Message) {
		m.Type, m.Persistent = c.key(), c.random.IntN(8) > 0
		if c.random.IntN(2000) == 0 {
			m.Content = make([]byte, 1100<<10)
		}
		if expires && c.random.IntN(2) == 0 {
			m.Expiration = c.Now().UnixMilli() + c.random.Int64N(10_000)
		}
		c.letters = append(c.letters, &letter{queue: queue, key: m.Type, expiration: m.Expiration})
		c.waiting[queue] = append(c.waiting[queue], m.ID.Sequence)
	})
}

func (c *crowd) subscribe() {
	r := &crowdReader{queue: c.queue(), prefetch: []int{1, 1, 10, 5000}[c.random.IntN(4)], keys: []string{c.key(), c.key()}}
	spec := model.ConsumerSpec{Destination: destination(r.queue), Prefetch: r.prefetch}
	if c.random.IntN(3) == 0 {
		r.queue, spec.Destination = "", destination("q.*")
	}
	switch c.random.IntN(8) {
	case 0:
		r.keys = nil
	case 1:
		spec.Selector = c.selector(fmt.Sprintf("JMSType = '%s' OR JMSType = '%s'", r.keys[0], r.keys[1]))
	case 2:
		spec.Selector = c.selector(fmt.Sprintf("JMSType IN ('%s', '%s') AND JMSXDeliveryCount > 0", r.keys[0], r.keys[1]))
	default:
		r.keys, spec.Selector = r.keys[:1], c.selector(fmt.Sprintf("JMSType = '%s'", r.keys[0]))
	}
	c.readers = append(c.readers, r)
	r.Receiver = c.app.subscribe(spec, func(d model.Delivery) { c.delivered(r, d) })
}

func (c *crowd) isAvailable(l *letter) bool {
	return !l.done && l.holder == nil && (l.expiration == 0 || l.expiration >= c.Now().UnixMilli())
}

// firstFor returns the first message of a queue that a consumer could take, or zero.
func (c *crowd) firstFor(r *crowdReader, queue string) int64 {
	for _, n := range c.waiting[queue] {
		if l := c.letters[n-1]; c.isAvailable(l) && r.wants(l) {
			return n
		}
	}
	return 0
}

func (c *crowd) delivered(r *crowdReader, d model.Delivery) {
	n := d.Message.ID.Sequence
	l := c.letters[n-1]
	if !c.isAvailable(l) || !r.wants(l) {
		c.t.Fatalf("message %d, %+v, went to the consumer of %q in %q", n, l, r.keys, r.queue)
	}
	// Looking through the queue for every delivery would take too long.
	if len(r.held) < 20 || n%64 == 0 {
		if first := c.firstFor(r, l.queue); first != n {
			c.t.Fatalf("the consumer of %q got message %d before %d", r.keys, n, first)
		}
	}
	l.holder, r.held = r, append(r.held, d)
}

func (c *crowd) acknowledge() {
	for _, r := range c.readers {
		if len(r.held) > 0 && c.random.IntN(2) == 0 {
			c.accept(r, 1+c.random.IntN(len(r.held)))
		}
	}
}

func (c *crowd) accept(r *crowdReader, n int) {
	accepted := r.held[:n]
	r.held = r.held[n:]
	for _, d := range accepted {
		c.letters[d.Message.ID.Sequence-1].done = true
	}
	for queue, numbers := range c.waiting {
		c.waiting[queue] = slices.DeleteFunc(numbers, func(n int64) bool { return c.letters[n-1].done })
	}
	c.Call(func(*broker.Broker) { c.must(r.AcceptRange(model.Range{Last: accepted[n-1].Ref()}, nil)) })
}

func (c *crowd) close() {
	if len(c.readers) == 0 {
		return
	}
	i := c.random.IntN(len(c.readers))
	r := c.readers[i]
	c.readers = slices.Delete(c.readers, i, i+1)
	for _, d := range r.held {
		c.letters[d.Message.ID.Sequence-1].holder = nil
	}
	c.Call(func(*broker.Broker) { r.Close(model.Seen{}) })
}

// rest demands that no consumer with credit is kept from a message, without the help of a timer. Then it lets time pass.
func (c *crowd) rest() {
	c.Settle()
	var largeWaiting int
	c.Call(func(b *broker.Broker) { _, largeWaiting = b.Memory.Large.InUse() })
	for _, r := range c.readers {
		for queue := range c.waiting {
			if first := c.firstFor(r, queue); first != 0 && len(r.held) < r.prefetch && largeWaiting == 0 {
				c.t.Fatalf("the consumer of %q in %q has credit, and does not get message %d", r.keys, r.queue, first)
			}
		}
	}
	c.Wait(time.Duration(c.random.IntN(1500)) * time.Millisecond)
}

// finish checks that the sweeps remove all that has expired, and then drains the queues.
func (c *crowd) finish() {
	c.Wait(15 * time.Second)
	for len(c.readers) > 0 {
		c.close()
	}
	c.Wait(3 * time.Second)
	var depth, want int64
	c.Call(func(b *broker.Broker) {
		for _, q := range b.Queues.All() {
			depth += q.Depth()
		}
	})
	for _, l := range c.letters {
		if c.isAvailable(l) {
			want++
		}
	}
	if got := c.consumeAll(model.ConsumerSpec{Destination: destination("q.>")}, func(model.Delivery) {}); depth != want || int64(got) != want {
		c.t.Errorf("the queues held %d messages and delivered %d, want %d", depth, got, want)
	}
	c.requireEmpty()
}
