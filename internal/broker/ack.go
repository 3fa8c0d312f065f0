package broker

// AckKind is what an acknowledgement does.
type AckKind uint8

// The kinds of acknowledgement.
const (
	// AckConsumed consumes a range.
	AckConsumed AckKind = iota
	// AckIndividual consumes Last alone.
	AckIndividual
	// AckDelivered says that the application has Count more messages, and extends the window.
	AckDelivered
	// AckRedelivered says that the client is redelivering a range by itself.
	AckRedelivered
	// AckPoison and AckExpired dead-letter a range.
	AckPoison
	AckExpired
)

// Ack settles messages, or reports on them.
type Ack struct {
	Kind AckKind
	// The range runs in the order of dispatch. A zero First is the oldest unsettled message.
	First, Last MessageRef
	// Count is the length of the range, or zero if the client does not say.
	Count int
	// Tx, if set, makes a consuming ack part of a transaction.
	Tx *TxID
	// Cause and Attempts are what the client says of a poisoned message.
	Cause    string
	Attempts int32
	// Duplicate is set if the client poisons the message unseen, because it knows its id.
	Duplicate bool
}

// Ack applies an acknowledgement. It reaches the log with the next sync, or
// after a few milliseconds; Conn.Confirm waits for it. A refused ack changes
// nothing, except that its transaction can then only roll back.
func (consumer *Consumer) Ack(ack Ack) error {
	tx, err := consumer.transactionOf(ack)
	if err != nil {
		return err
	}
	if err = consumer.apply(ack, tx); err != nil && tx != nil {
		tx.fail(err)
	}
	consumer.settledSome()
	return err
}

func (consumer *Consumer) settledSome() {
	consumer.unsettled.tidy()
	consumer.extension = min(max(consumer.extension, 0), consumer.unsettled.live)
	consumer.creditChanged()
}

func (consumer *Consumer) transactionOf(ack Ack) (*transaction, error) {
	switch {
	case ack.Tx == nil:
	case ack.Kind == AckPoison:
		return nil, Refuse(Refused, "a message cannot be rejected within a transaction")
	case ack.Kind == AckConsumed || ack.Kind == AckIndividual:
		tx, err := consumer.conn.workIn(*ack.Tx, true)
		if err == nil && tx.state != txOpen {
			return nil, Refuse(TransactionState, "transaction %s takes no more acknowledgements", tx.id)
		}
		return tx, err
	}
	return nil, nil
}

func (consumer *Consumer) apply(ack Ack, tx *transaction) error {
	if ack.Kind == AckDelivered {
		consumer.extension += max(ack.Count, 0)
		return nil
	}
	covered, err := consumer.covered(ack, tx)
	if err != nil {
		// Where there are no entries to settle, nothing can be lost by going on.
		if consumer.browser != nil || consumer.backlog != nil && consumer.subs.len() == 1 {
			return nil
		}
		return err
	}
	c := consumer.conn.core
	for i := range covered {
		d := &covered[i]
		switch {
		case d.settled || d.tx != nil:
		case ack.Kind == AckRedelivered:
			d.seen = true
		case d.lane == nil:
			consumer.settle(d)
			consumer.countFailed(ack.Kind)
		case tx != nil:
			tx.acknowledge(consumer, d)
			if ack.Kind == AckIndividual {
				consumer.extension++
			}
		case consumer.conn.Waiting() && ack.Kind != AckExpired && d.outlivesConn():
			consumer.conn.holdAck(consumer, d, ack)
		case ack.Kind == AckPoison || ack.Kind == AckExpired:
			consumer.settle(d)
			c.addFailure(consumer, *d, ack)
		default:
			consumer.settle(d)
			c.consume(*d)
			consumer.conn.wrote()
		}
		if ack.Kind == AckIndividual || ack.Kind == AckConsumed && len(covered) > 1 {
			consumer.ackedSerial = max(consumer.ackedSerial, d.serial)
		}
	}
	return nil
}

// countFailed counts a message that a plain subscriber has failed on. It has left the backlog as delivered, and has no dead letter.
func (consumer *Consumer) countFailed(kind AckKind) {
	switch c, q := consumer.conn.core, consumer.backlog; {
	case q == nil:
	case kind == AckPoison:
		c.depart(q.source, nil, ReasonRejected)
	case kind == AckExpired:
		c.depart(q.source, nil, ReasonExpired)
	}
}

// covered returns the part of the unsettled list that an ack is about.
func (consumer *Consumer) covered(ack Ack, tx *transaction) ([]delivery, error) {
	u := &consumer.unsettled
	single := ack.Kind == AckIndividual || ack.First == ack.Last
	var last int
	if single {
		last = u.find(ack.Last)
	} else {
		last = u.scan(ack.Last)
	}
	switch {
	case last < 0 && tx == nil && (ack.Kind == AckIndividual || ack.Kind == AckRedelivered):
		return nil, nil
	case last < 0:
		return nil, Refuse(AckStale, "Unmatched acknowledge: the consumer does not hold the message at position %d", ack.Last.Position)
	case single:
		return u.list[last : last+1], nil
	}
	first := 0
	if ack.First != (MessageRef{}) {
		if first = u.scan(ack.First); first < 0 || first > last {
			return nil, Refuse(AckUnmatched, "Unmatched acknowledge: the range starts at position %d, which the consumer does not hold", ack.First.Position)
		}
	}
	// A range longer than the client believes holds messages that it has not handled.
	count := 0
	for i := last; i >= first && ack.Count > 0; i-- {
		if d := &u.list[i]; d.settled || d.tx != nil || d.lane == nil {
			continue
		}
		if count++; count <= ack.Count {
			continue
		}
		if ack.Kind == AckConsumed {
			return nil, Refuse(AckUnmatched, "Unmatched acknowledge: the range holds more than the %d messages that it claims", ack.Count)
		}
		first = i + 1
	}
	return u.list[first : last+1], nil
}

func (consumer *Consumer) settle(d *delivery) {
	c := consumer.conn.core
	consumer.unsettled.settle(d)
	consumer.extension--
	consumer.lastSettled = c.uptime
	c.totals.Unsettled--
}
