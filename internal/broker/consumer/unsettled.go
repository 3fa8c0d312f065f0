package consumer

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// Delivery is a message that has been given to a consumer. It holds no body.
type Delivery struct {
	queue.Entry
	// holder is set while the message's acknowledgement is held.
	holder *HeldAcks
	// serial counts the deliveries to one consumer.
	serial uint64
	// sequence is the low bits of the producer's number, which an acknowledgement must echo.
	sequence uint32
	// seen is set once the application is known to have had the message.
	seen, settled bool
	// forgotten is set if the message must return to its queue when its held acknowledgement is undone.
	forgotten bool
}

// Open reports whether the delivery has yet to be acknowledged.
func (d *Delivery) Open() bool { return !d.settled && d.holder == nil }

// NoteSeen says that the application has had the message.
func (d *Delivery) NoteSeen() { d.seen = true }

func (d *Delivery) is(ref model.MessageRef) bool {
	return !d.settled && d.Position == ref.Position && d.sequence == uint32(ref.Sequence)
}

// unsettled is a consumer's deliveries in the order of dispatch. Those settled
// out of order stay in the list until tidy.
type unsettled struct {
	list       []Delivery
	live       int
	nextSerial uint64
	// index has the serial of each position. It is built only for a consumer
	// that acknowledges single messages far from the front.
	index map[model.Position]uint64
}

func (u *unsettled) add(d Delivery) {
	d.serial = u.nextSerial
	u.nextSerial++
	u.list = append(u.list, d)
	u.live++
	if u.index != nil {
		u.index[d.Position] = d.serial
	}
}

// scan searches from the front, and returns -1 if the message is not there.
func (u *unsettled) scan(ref model.MessageRef) int {
	for i := range u.list {
		if u.list[i].is(ref) {
			return i
		}
	}
	return -1
}

const linearFind = 64

// find is like scan, but uses the index for a message that is not near the front.
func (u *unsettled) find(ref model.MessageRef) int {
	for i := range min(len(u.list), linearFind) {
		if u.list[i].is(ref) {
			return i
		}
	}
	if len(u.list) <= linearFind {
		return -1
	}
	if u.index == nil {
		u.index = make(map[model.Position]uint64, u.live)
		for _, d := range u.list {
			if !d.settled {
				u.index[d.Position] = d.serial
			}
		}
	}
	i, ok := slices.BinarySearchFunc(u.list, u.index[ref.Position], func(d Delivery, serial uint64) int {
		return cmp.Compare(d.serial, serial)
	})
	if !ok || !u.list[i].is(ref) {
		return -1
	}
	return i
}

// settle only marks the delivery, so pointers into the list stay valid until tidy.
func (u *unsettled) settle(d *Delivery) {
	d.settled = true
	u.live--
	delete(u.index, d.Position)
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
		u.list = slices.DeleteFunc(u.list, func(d Delivery) bool { return d.settled })
	}
}

func (u *unsettled) settledThrough(serial uint64) bool {
	return u.live == 0 || u.list[0].serial > serial
}
