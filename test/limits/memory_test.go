//go:build linux

package limits

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func BenchmarkUnreadQueue(b *testing.B) {
	for _, persistent := range []bool{true, false} {
		b.Run("persistent="+strconv.FormatBool(persistent), func(b *testing.B) {
			r := newRig(b, "")
			r.fill(subject, 1_000_000, 1024, persistent)
			small := r.peakMiB()
			r.fill(subject, 9_000_000, 1024, persistent)
			ratio := r.peakMiB() / small
			if r.report(ratio, "10M/1M"); ratio > 1.5 {
				b.Errorf("ten times the backlog took %.2f times the memory", ratio)
			}
			r.finish()
		})
	}
}

func BenchmarkConsumersThatStopReading(b *testing.B) {
	r := newRig(b, "")
	for range 200 {
		must(r.dial().Subscribe(subject, 1<<30))
	}
	r.fill(subject, 1_000_000, 1024, true)
	r.finish()
}

// The kernel takes a few of each consumer's messages, and the rest would be twice the broker's memory.
func BenchmarkConsumersThatStopReadingLargerMessages(b *testing.B) {
	r := newRig(b, "")
	for range 1000 {
		must(r.dial().Subscribe(subject, 1<<30))
	}
	r.fill(subject, 5000, 900<<10, true)
	r.finish()
}

func BenchmarkSendersThatStopMidFrame(b *testing.B) {
	r := newRig(b, "")
	r.stopSendersMidFrame(10_000)
	r.finish()
}

func BenchmarkSlowTopicSubscriber(b *testing.B) {
	r := newRig(b, "")
	must(r.dial().Subscribe(topic("subject"), 32767))
	r.fill(topic("subject"), 1_000_000, 1024, false)
	if !strings.Contains(r.Log(), "reason=slow_subscriber") {
		b.Error("the broker did not say that it drops messages")
	}
	r.report(r.diskMiB(), "disk-MiB")
	r.finish()
}

// The consumer says that it has each message, which opens its window, and settles none.
func BenchmarkConsumerThatNeverAcknowledges(b *testing.B) {
	const backlog, mustHold = 3_000_000, 1_000_000
	r := newRig(b, "")
	r.fill(subject, backlog, 100, true)
	p := r.dial()
	must(p.Subscribe(subject, 1000))
	check(p.Post(wiretest.Ack(must(p.Receive()), openwire.AckDelivered)))
	held := 1
	for quiet := 0; quiet < 1000; {
		// A second of round trips that bring nothing shows that the broker has nothing more to give.
		if check(p.Call(&openwire.FlushCommand{})); p.Pending() == 0 {
			time.Sleep(time.Millisecond)
		}
		for quiet++; p.Pending() > 0; held, quiet = held+1, 0 {
			check(p.Post(wiretest.Ack(must(p.Receive()), openwire.AckDelivered)))
		}
	}
	if r.report(float64(held), "held"); held < mustHold || held == backlog {
		b.Errorf("the consumer was given %d of %d messages", held, backlog)
	}
	// All of them now come back, and go out again.
	p.Close()
	heir := r.dial()
	must(heir.Subscribe(subject, 1000))
	drain(heir, backlog)
	r.finish()
}

func BenchmarkIdleConnections(b *testing.B) {
	r := newRig(b, "")
	for range 10_000 {
		must(r.dial().Subscribe(javaAdvisories, 1000))
	}
	r.finish()
}

func BenchmarkManyQueues(b *testing.B) {
	const queues, depth = 10_000, 100
	r := newRig(b, "")
	p := r.dial()
	producer, body := must(p.NewProducer()), make([]byte, 1024)
	for i := range queues * depth {
		check(p.Post(producer.Message(subjectNumber(i%queues), body)))
	}
	check(p.Call(producer.Message(wiretest.Queue("subject.0"), body)))
	for i := range queues {
		must(p.Subscribe(subjectNumber(i), 1))
	}
	drain(p, queues*depth+1)
	r.finish()
}

// Half close in order and half just vanish, which leaves their numbers to be remembered.
func BenchmarkShortLivedProducers(b *testing.B) {
	r := newRig(b, "")
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for i := range 100_000 / 8 {
				p := must(wiretest.Dial(r.Addr))
				check(p.Call(must(p.NewProducer()).Message(subject, []byte("x"))))
				if i%2 == 0 {
					check(p.Call(&openwire.RemoveInfo{ObjectID: p.ID}))
				}
				// A reset spares the ports that would wait in TIME_WAIT.
				check(p.Conn.(interface{ SetLinger(int) error }).SetLinger(0))
				p.Close()
			}
		})
	}
	workers.Wait()
	r.finish()
}

func BenchmarkHugeMessages(b *testing.B) {
	const senders, each = 6, 2
	r := newRig(b, "")
	body := make([]byte, 100<<20-32<<10)
	var workers sync.WaitGroup
	for i := range senders {
		sender, receiver, queue := r.dial(), r.dial(), subjectNumber(i)
		workers.Go(func() {
			producer := must(sender.NewProducer())
			for range each {
				check(sender.Call(producer.Message(queue, body)))
			}
			must(receiver.Subscribe(queue, 10))
			drain(receiver, each)
		})
	}
	workers.Wait()
	r.finish()
}

func BenchmarkHugeTransaction(b *testing.B) {
	const count = 1_000_000
	r := newRig(b, "")
	p := r.dial()
	producer, body := must(p.NewProducer()), make([]byte, 1024)
	var tx openwire.TransactionID
	begin := func() {
		tx = openwire.TransactionID{ConnectionID: p.ID, Value: tx.Value + 1}
		check(p.Post(&openwire.TransactionInfo{TransactionID: tx}))
	}
	for _, end := range []openwire.TransactionOp{openwire.TxRollback, openwire.TxCommitOnePhase} {
		begin()
		for range count {
			m := producer.Message(subject, body)
			m.TransactionID = tx
			check(p.Post(m))
		}
		check(p.Call(&openwire.TransactionInfo{TransactionID: tx, Operation: end}))
	}
	must(p.Subscribe(subject, 1000))
	begin()
	for range count {
		ack := wiretest.Ack(must(p.Receive()), openwire.AckIndividual)
		ack.TransactionID = tx
		check(p.Post(ack))
	}
	check(p.Call(&openwire.TransactionInfo{TransactionID: tx, Operation: openwire.TxCommitOnePhase}))
	if p.Pending() > 0 {
		b.Errorf("the queue held more than the committed messages: %+v", must(p.Next()))
	}
	r.finish()
}

func BenchmarkEveryShareFull(b *testing.B) {
	r := newRig(b, "")
	r.fillEveryShare()
	r.finish()
}
