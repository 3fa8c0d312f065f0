//go:build linux

package limits

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// highLimits leaves it to memory to bound what clients create.
const highLimits = "limits: {destinations: 10000000, consumers: 10000000}\n"

// fillEveryShare fills the pool for clients with a mix of things, and keeps it full while it sends
// each kind of traffic that has a share. The amounts are in proportion to the broker's memory.
func (r *rig) fillEveryShare() {
	mib := r.memoryMiB
	for range 3 * mib {
		must(r.dial().Subscribe(javaAdvisories, 1000))
	}
	r.stream(200*mib, 0, func(i int, m *openwire.Message) { m.Properties = property("_AMQ_DUPL_ID", strconv.Itoa(i)) })
	r.fill(subject, 600*mib, 0, true)

	// Nothing new can be created once the pool is full, so the clients of the traffic come first.
	traffic := []func(){r.prepareBacklog(), r.prepareTransactions(), r.prepareLargeMessages(), r.prepareLargeMessages()}
	creator := r.dial()
	subscribeMany(creator, 30*mib, func(i int) openwire.ConsumerInfo {
		return openwire.ConsumerInfo{Destination: subjectNumber(i), PrefetchSize: 1}
	})
	r.report(float64(r.hoardOverSTOMP(subject)), "held")
	r.report(float64(fillPool(creator, 30*mib)), "subscribers")

	var senders sync.WaitGroup
	for _, send := range traffic {
		senders.Go(func() {
			defer func() {
				if reason := recover(); reason != nil {
					r.tb.Errorf("traffic failed while the pool was full: %v", reason)
				}
			}()
			send()
		})
	}
	senders.Wait()
}

// fillPool adds subscribers until the broker refuses one for lack of memory, and returns how many it added.
func fillPool(p *wiretest.Peer, firstID int) (added int) {
	for ; ; added++ {
		err := p.Call(&openwire.ConsumerInfo{ConsumerID: consumerID(p, firstID+added), Destination: topic("quiet")})
		if err != nil && strings.Contains(err.Error(), `share "clients"`) {
			return added
		}
		check(err)
	}
}

// prepareBacklog returns traffic that sends half of the broker's memory to each of two queues. The consumers of one
// have stopped reading, and the other is then drained. That fills the store, the log, the cache and the output.
func (r *rig) prepareBacklog() func() {
	stuck, drained := wiretest.Queue("stuck"), wiretest.Queue("drained")
	for range r.memoryMiB / 8 {
		must(r.dial().Subscribe(stuck, 1000))
	}
	p := r.dial()
	producer, body, count := must(p.NewProducer()), make([]byte, 8<<10), r.memoryMiB<<6
	id := must(p.Subscribe(drained, 0))
	return func() {
		for range count {
			check(p.Post(producer.Message(stuck, body)))
			check(p.Post(producer.Message(drained, body)))
		}
		check(p.Call(&openwire.ConsumerControl{ConsumerID: id, Prefetch: 100}))
		drain(p, count)
	}
}

// prepareTransactions returns traffic that leaves an eighth of the broker's memory in open transactions.
func (r *rig) prepareTransactions() func() {
	p := r.dial()
	producer, body, count := must(p.NewProducer()), make([]byte, 32<<10), r.memoryMiB/4
	transaction := func(i int) openwire.TransactionID {
		return openwire.TransactionID{ConnectionID: p.ID, Value: int64(1 + i%count)}
	}
	for i := range count {
		check(p.Call(&openwire.TransactionInfo{TransactionID: transaction(i)}))
	}
	return func() {
		for i := range 16 * count {
			m := producer.Message(subject, body)
			m.TransactionID = transaction(i)
			check(p.Post(m))
		}
		check(p.Call(&openwire.FlushCommand{}))
		wantNothingPending(p)
	}
}

// prepareLargeMessages returns traffic that passes a quarter of the broker's memory through a queue, in messages of 4 MiB.
func (r *rig) prepareLargeMessages() func() {
	p := r.dial()
	queue, producer, body := wiretest.Queue(fmt.Sprint("large.", p.ID)), must(p.NewProducer()), make([]byte, 4<<20)
	must(p.Subscribe(queue, 1))
	return func() {
		for range r.memoryMiB / 32 {
			check(p.Call(producer.Message(queue, body)))
			check(p.Call(producer.Message(queue, body)))
			drain(p, 2)
		}
	}
}
