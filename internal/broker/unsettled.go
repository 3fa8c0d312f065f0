package broker

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// delivery is a message that has been taken from its queue. It holds no body.
type delivery struct {
	// lane is nil if there is no entry to settle, as for a browser or a plain subscriber.
	lane *lane
	// tx has acknowledged the message, and not yet ended.
	tx       *transaction
	position record.Position
	blob     record.BlobID
	// serial counts the deliveries to one consumer.
	serial uint64
	bytes  uint32
	// sequence is the low bits of the producer's number, which an ack must echo.
	sequence     uint32
	redeliveries int32
	scratch      bool
	// perhapsUnseen is as in redeliveries.
	perhapsUnseen bool
	// seen is set once the application is known to have had the message.
	seen    bool
	settled bool
}

func (d *delivery) ref() record.Ref {
	return record.Ref{Slot: d.lane.slot(d.position), Blob: d.blob, Bytes: d.bytes}
}

// keepUnderMark is for a message that an application may have had, and that
// leaves its consumer before its removal is proposed. A clean stop leaves it flagged.
func (d *delivery) keepUnderMark() { d.lane.seen = max(d.lane.seen, d.position) }

// MessageRef is how an acknowledgement names a message. The zero value names none.
type MessageRef struct {
	Position record.Position
	Sequence int64
}

func (d *delivery) is(ref MessageRef) bool {
	return !d.settled && d.position == ref.Position && d.sequence == uint32(ref.Sequence)
}

// unsettled is a consumer's deliveries in the order of dispatch. Those settled
// out of order stay in the list until tidy.
type unsettled struct {
	list       []delivery
	live       int
	nextSerial uint64
	// index has the serial of each position. It is built only for a consumer
	// that acknowledges single messages far from the front.
	index map[record.Position]uint64
}

func (u *unsettled) add(d delivery) {
	d.serial = u.nextSerial
	u.nextSerial++
	u.list = append(u.list, d)
	u.live++
	if u.index != nil {
		u.index[d.position] = d.serial
	}
}

// scan searches from the front, and returns -1 if the message is not there.
func (u *unsettled) scan(ref MessageRef) int {
	for i := range u.list {
		if u.list[i].is(ref) {
			return i
		}
	}
	return -1
}

const linearFind = 64

// find is scan for one message, in constant time.
func (u *unsettled) find(ref MessageRef) int {
	for i := range min(len(u.list), linearFind) {
		if u.list[i].is(ref) {
			return i
		}
	}
	if len(u.list) <= linearFind {
		return -1
	}
	if u.index == nil {
		u.index = make(map[record.Position]uint64, u.live)
		for _, d := range u.list {
			if !d.settled {
				u.index[d.position] = d.serial
			}
		}
	}
	i, ok := slices.BinarySearchFunc(u.list, u.index[ref.Position], func(d delivery, serial uint64) int {
		return cmp.Compare(d.serial, serial)
	})
	if !ok || !u.list[i].is(ref) {
		return -1
	}
	return i
}

// settle leaves indexes as they are.
func (u *unsettled) settle(d *delivery) {
	d.settled = true
	u.live--
	delete(u.index, d.position)
}

func (u *unsettled) tidy() {
	if u.live == 0 {
		if u.list, u.index = u.list[:0], nil; cap(u.list) > 2*linearFind {
			u.list = nil
		}
		return
	}
	for u.list[0].settled {
		u.list = u.list[1:]
	}
	if len(u.list) > 2*u.live+linearFind {
		u.list = slices.DeleteFunc(u.list, func(d delivery) bool { return d.settled })
	}
}

func (u *unsettled) settledThrough(serial uint64) bool {
	return u.live == 0 || u.list[0].serial > serial
}
