package broker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Explanation says why a queue is not draining. Its text quotes names that clients chose.
type Explanation struct {
	Queue DestinationStatus
	// State is "empty", "draining" or "stuck".
	State, Summary string
	Findings       []Finding
}

// Finding is one thing that holds a queue up.
type Finding struct {
	Code, Text, Advice string
	// Connection is the id of the client concerned, if there is one.
	Connection string
}

const (
	// atWork is how lately a consumer must have settled a message to count as working.
	atWork = 5 * time.Second
	// storePatience is how long the store may take before that is a finding.
	storePatience = 5 * time.Second
	// maxAlike is how many findings of one kind are spelt out.
	maxAlike = 5
)

// inquiry looks into one queue, over several turns if it has many consumers.
type inquiry struct {
	*Operator
	queue    *queue
	findings []Finding
	alike    map[string]int
	// transacted is how many of each consumer's messages a transaction has acknowledged.
	transacted map[*Consumer]int
	working    int
	// firstOf is a consumer of each view that may be served.
	firstOf map[*view]*Consumer
}

// Explain says why a queue is not draining.
func (o *Operator) Explain(name string, done func(Explanation, error)) {
	d, err := o.findQueue(Read, name)
	if err != nil {
		done(Explanation{}, err)
		return
	}
	c, q := o.core, d.queue
	in := &inquiry{Operator: o, queue: q, alike: map[string]int{}, transacted: map[*Consumer]int{}, firstOf: map[*view]*Consumer{}}
	var patience timer
	inquire := func(storeAnswers bool) {
		status := c.statusOf(d)
		if storeAnswers {
			status.OldestArrival = q.oldestArrival()
		}
		in.checkQueue(storeAnswers)
		o.eachTransaction(in.checkTransaction, func() {
			inTurns(o, q.subs.snapshot(), in.checkConsumer, func() {
				inTurns(o, slices.Clone(q.views), in.checkView, func() { done(in.conclude(status), nil) })
			})
		})
	}
	// Only the age of the oldest message needs the store, and a stuck store may be the very answer.
	patience.fire = func() { inquire(false) }
	c.timers.set(&patience, c.uptime+storePatience)
	o.findOldest([]*queue{q}, func() {
		if patience.isSet() {
			c.timers.stop(&patience)
			inquire(true)
		}
	})
}

func (in *inquiry) found(code string, conn *Conn, text, advice string) {
	if in.alike[code]++; in.alike[code] > maxAlike {
		return
	}
	f := Finding{Code: code, Text: text, Advice: advice}
	if conn != nil {
		f.Connection = conn.info.ID
	}
	in.findings = append(in.findings, f)
}

// waiting counts the messages that are ready for a consumer.
func (in *inquiry) waiting() int64 {
	n := in.queue.depth - int64(in.queue.unsettled)
	for _, l := range in.queue.lanes {
		n -= int64(l.unpublished)
	}
	return n
}

func (in *inquiry) checkQueue(storeAnswers bool) {
	q, c := in.queue, in.core
	if q.paused {
		in.found("paused", nil, "The queue is paused, so nothing is dispatched.", `Resume it with "keelmq resume".`)
	}
	if q.subs.len() == 0 && in.waiting() > 0 {
		in.found("no_consumer", nil, "It has no consumer.",
			"Start one. If one is running, check its broker URL, its rights and how it spells the queue's name: letter case counts.")
	}
	const stallAdvice = "Look at the broker's disk, its log and its cluster. The watchdog acts if this lasts."
	if !storeAnswers {
		in.found("broker_stalled", nil, "The broker has not been able to write or read its messages for "+spell(storePatience)+".", stallAdvice)
	} else if c.stalled != nil && c.stalled.queue == q && !q.paused {
		in.found("broker_stalled", nil, "A consumer has room for a waiting message, but the broker has not handed it over for a second or more.", stallAdvice)
	}
}

func (in *inquiry) checkTransaction(tx *transaction) (work int) {
	held := 0
	count := func(d *delivery) bool {
		ours := d.lane != nil && d.lane.queue == in.queue
		if work++; ours {
			held++
		}
		return ours
	}
	for i := range tx.orphans {
		count(&tx.orphans[i])
	}
	tx.eachHeld(func(consumer *Consumer, d *delivery) {
		if count(d) {
			in.transacted[consumer]++
		}
	})
	switch age := spell(in.core.uptime - tx.since); {
	case held == 0:
	case tx.state == txPrepared:
		in.found("prepared_transaction", nil,
			fmt.Sprintf("XA transaction %d:%x:%x holds %s. It is prepared, and at least %s old.",
				tx.id.XID.Format, tx.id.XID.Global, tx.id.XID.Branch, counted(held, "message"), age),
			`Let its transaction manager recover it. If that is gone for good, decide it with "keelmq transactions commit" or "rollback".`)
	case !slices.ContainsFunc(tx.consumers, (*Consumer).isWorking):
		in.found("open_transaction", tx.conn,
			fmt.Sprintf("A transaction of %s has been open for %s and holds %s.", describe(tx.conn), age, counted(held, "message")), transactionAdvice)
	}
	return work
}

const (
	disconnectAdvice  = `"keelmq disconnect" drops its connection, which hands the messages to other consumers.`
	transactionAdvice = "The application has to commit or roll back. " + disconnectAdvice
	hangAdvice        = "Take a thread dump of the application: its handler is stuck or slow, or its connection was never started. " + disconnectAdvice
)

func (consumer *Consumer) isWorking() bool {
	u := &consumer.unsettled
	return u.nextSerial > uint64(u.live) && consumer.conn.core.uptime-consumer.lastSettled < atWork
}

func (in *inquiry) checkConsumer(s *sub) (work int) {
	consumer := s.consumer
	if s.detached {
		return 0
	}
	if s.eligible() && in.firstOf[s.view] == nil {
		in.firstOf[s.view] = consumer
	}
	held := consumer.unsettled.live
	if consumer.subs.len() > 1 {
		held, work = 0, len(consumer.unsettled.list)
		for _, d := range consumer.unsettled.list {
			if !d.settled && d.lane != nil && d.lane.queue == in.queue {
				held++
			}
		}
	}
	wanted := s.eligible() && in.waiting() > 0 && !s.view.finished() && !in.queue.paused
	switch {
	case held == 0 && !wanted:
	case consumer.isWorking():
		in.working++
	default:
		in.checkIdleConsumer(consumer, held-in.transacted[consumer], wanted)
	}
	return work + consumer.conn.transactions.len()
}

// checkIdleConsumer is for one that has messages, or is wanted for some, and settles none.
func (in *inquiry) checkIdleConsumer(consumer *Consumer, held int, wanted bool) {
	c, conn, live := in.core, consumer.conn, consumer.unsettled.live
	who, since := "The consumer "+describe(conn), spell(c.uptime-consumer.lastSettled)
	holds := fmt.Sprintf("%s has held %s for %s", who, counted(live, "message"), since)
	// Java begins a transaction with its first message, and acknowledges only when it commits.
	i := slices.IndexFunc(conn.transactions.items, func(tx *transaction) bool { return tx.acks == 0 })
	if held > 0 && i >= 0 {
		in.found("open_transaction", conn, fmt.Sprintf("%s, and its connection has had a transaction open for %s.",
			holds, spell(c.uptime-conn.transactions.items[i].since)), transactionAdvice)
	}
	switch {
	case conn.congested:
		in.found("not_reading", conn, holds+", and its client is not reading from the network.",
			"The process is frozen or out of memory, or its network is slow or cut. "+disconnectAdvice)
	case wanted && live+consumer.failing >= consumer.maxUnsettled:
		in.found("consumer_unsettled_limit", conn, fmt.Sprintf("%s, and the policy max-unsettled allows it %d.", holds, consumer.maxUnsettled),
			"Have it acknowledge or commit before it reaches that number, or raise max-unsettled.")
	case wanted && live >= scarceUnsettled && c.totals.Unsettled >= c.cfg.Limits.Unsettled:
		in.found("broker_unsettled_limit", conn, fmt.Sprintf("%s, and gets no more while the broker is at its limit of %d unsettled messages.", holds, c.cfg.Limits.Unsettled),
			`See who holds them with "keelmq consumers". Lower their prefetch, or raise limits.unsettled.`)
	case consumer.prefetch > 0 && live > 0 && !consumer.hasWindow() && (held > 0 || wanted):
		in.found("prefetch_full", conn, fmt.Sprintf("%s has held its full prefetch of %s for %s.", who, counted(consumer.prefetch, "message"), since), hangAdvice)
	case held > 0 && i < 0:
		in.found("not_acknowledging", conn, holds+" without acknowledging any.", "Check that it acknowledges what it receives. "+hangAdvice)
	case held == 0 && wanted && consumer.prefetch == 0 && !consumer.pulling:
		in.found("not_pulling", conn, who+" has a prefetch of 0 and is not asking for a message.",
			"Such a consumer gets a message only while it calls receive. Check that the application still does.")
	}
}

func (in *inquiry) checkView(v *view) (work int) {
	consumer, waiting := in.firstOf[v], in.waiting()
	if consumer == nil || waiting <= 0 || in.queue.paused {
		return 0
	}
	if v.selector != nil && v.finished() {
		in.found("no_selector_match", consumer.conn,
			fmt.Sprintf("The selector of the consumer %s matches none of the %s: %.500s", describe(consumer.conn), counted(waiting, "waiting message"), v.selector),
			`Compare it with the properties that "keelmq browse" shows. A number sent as a string does not equal a number.`)
	}
	if v.ready.best() == nil {
		return 0
	}
	var owners set[*sub]
	for _, cur := range v.cursors {
		for _, it := range cur.cache[:min(len(cur.cache), lookahead)] {
			owner := in.queue.groups.owner(it.message)
			if work++; owner == nil || owners.has(owner) || owner.view == v && owner.consumer.hasCredit() {
				continue
			}
			owners.add(owner)
			why := "which has no room for more"
			if owner.consumer.hasCredit() {
				why = "whose selector does not match its next message"
			}
			in.found("group_pinned", owner.consumer.conn,
				fmt.Sprintf("Message group %.100q is pinned to the consumer %s, %s, while another consumer is idle.", it.message.GroupID, describe(owner.consumer.conn), why),
				"A group stays with one consumer to keep its order. Mend that consumer, or spread the messages over more groups. "+disconnectAdvice)
		}
	}
	return work
}

func (in *inquiry) conclude(status DestinationStatus) Explanation {
	q, c := in.queue, in.core
	if x := q.exclusive; x != nil && q.subs.len() > 1 && in.waiting() > 0 && !q.paused && (!x.consumer.hasCredit() || x.view.finished()) {
		in.found("exclusive_consumer", x.consumer.conn,
			fmt.Sprintf("The consumer %s is exclusive, which keeps %s from receiving.", describe(x.consumer.conn), counted(q.subs.len()-1, "other consumer")),
			"Another takes over only when that one closes. "+disconnectAdvice)
	}
	e := Explanation{Queue: status, State: "draining"}
	figures := fmt.Sprintf("it holds %s (%d unsettled) and has %s.", counted(q.depth, "message"), q.unsettled, counted(q.subs.len(), "consumer"))
	switch {
	case q.depth == 0:
		e.State, e.Summary = "empty", fmt.Sprintf("%s is empty, and has %s.", q, counted(q.subs.len(), "consumer"))
	case q.paused || in.working == 0 && len(in.findings) > 0:
		e.State, e.Summary = "stuck", fmt.Sprintf("%s is not draining: %s", q, figures)
	default:
		e.Summary = fmt.Sprintf("%s is draining: %s", q, figures)
		if in.working > 0 && in.waiting() > 0 && len(in.findings) == 0 {
			in.found("consumers_busy", nil, "Its consumers are acknowledging messages, and more are waiting for them.",
				"If the queue keeps growing, add consumers or make them faster.")
		}
	}
	if status.OldestArrival != 0 && q.depth > 0 {
		e.Summary += " The oldest has waited " + spell(time.Duration(c.now-status.OldestArrival)*time.Millisecond) + "."
	}
	if c.diskFull != nil {
		in.found("disk_full", nil, "The broker's disk is nearly full, so sends wait and then fail. That stalls a consumer that also sends.",
			"Consume or purge messages, or free some space.")
	} else if err := c.queueFull(q); err != nil {
		what, advice, _ := strings.Cut(strings.TrimPrefix(err.Error(), q.String()), ": ")
		in.found("queue_full", nil, fmt.Sprintf("The queue%s, so sends to it wait and fail after %s.", what, q.policy.FullTimeout), "To make room, "+advice+".")
	}
	for _, f := range slices.Clone(in.findings) {
		if more := in.alike[f.Code] - maxAlike; more > 0 {
			in.alike[f.Code] = 0
			in.findings = append(in.findings, Finding{Code: f.Code, Text: fmt.Sprintf("There are %d more findings of the kind %s.", more, f.Code), Advice: `See "keelmq consumers".`})
		}
	}
	e.Findings = in.findings
	return e
}

func describe(conn *Conn) string {
	return fmt.Sprintf("%.100q at %s", conn.info.ClientID, conn.info.Address)
}

func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun + "s"
}

// spell gives a duration as a person would say it.
func spell(d time.Duration) string {
	switch {
	case d < time.Second:
		return "less than a second"
	case d < 2*time.Minute:
		return counted(int64(d/time.Second), "second")
	case d < 2*time.Hour:
		return counted(int64(d/time.Minute), "minute")
	case d < 48*time.Hour:
		return counted(int64(d/time.Hour), "hour")
	}
	return counted(int64(d/(24*time.Hour)), "day")
}
