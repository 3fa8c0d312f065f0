package consumer

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// Delivery is a message that has been given to a consumer. It holds no body.
type Delivery struct {
	queue.Entry
	// serial counts the deliveries to one consumer.
	serial uint64
	// sequence is the low bits of the producer's number, which an acknowledgement must echo.
	sequence uint32
	// seen is set once the application is known to have had the message, and held while a HeldAcks has its acknowledgement.
	seen, held, settled bool
	// forgotten is set if the message must return to its queue when its held acknowledgement is undone.
	forgotten bool
}

// Open reports whether the delivery has yet to be acknowledged.
func (d *Delivery) Open() bool { return !d.settled && !d.held }

// NoteSeen says that the application has had the message.
func (d *Delivery) NoteSeen() { d.seen = true }

// countRedelivery is for a message that the application has had, and that returns to its queue.
func (d *Delivery) countRedelivery() { d.Redeliveries, d.PerhapsUnseen = d.Redeliveries+1, false }

func (d *Delivery) is(ref model.MessageRef) bool {
	return d.Position == ref.Position && !d.settled && d.sequence == uint32(ref.Sequence)
}

// owed is 1 if an acknowledgement of the delivery would remove a message from a queue, and otherwise 0.
func (d *Delivery) owed() int32 {
	if d.Open() && d.Queue() != nil {
		return 1
	}
	return 0
}

// unsettled is a consumer's deliveries in the order of dispatch. Those that are settled stay until tidy.
//
// A consumer may hold millions. They are kept in blocks, so that no method copies or reads them all.
type unsettled struct {
	blocks     []block
	live       int
	nextSerial uint64
	// strays has the serials of the deliveries that came after one with a higher position, since a binary search cannot find
	// those. It leaves out the deliveries that are among the first fewLive.
	strays map[model.Position]uint64
	// The blocks from untidyFrom up to but excluding untidyTo may have settled deliveries.
	untidyFrom, untidyTo int32
}

type block struct {
	list []Delivery
	// end is the first serial after the block, and highest is the highest position in this block or an earlier one.
	end     uint64
	highest model.Position
	// live counts the deliveries that are not settled, and owed is the sum of Delivery.owed.
	live, owed int32
}

const (
	blockSize = 256
	// nearFront is how far a search looks from the front before it tries anything else, and fewLive how far afterwards.
	nearFront = 64
	fewLive   = 1024
)

func (u *unsettled) add(d Delivery) {
	if n := len(u.blocks); n == 0 {
		u.blocks = []block{{}}
	} else if last := &u.blocks[n-1]; len(last.list) == blockSize {
		u.markUntidy(n - 1)
		u.blocks = append(u.blocks, block{list: make([]Delivery, 0, blockSize), highest: last.highest})
	}
	b := &u.blocks[len(u.blocks)-1]
	d.serial = u.nextSerial
	if d.Position > b.highest {
		b.highest = d.Position
	} else if u.live >= fewLive {
		if u.strays == nil {
			u.strays = map[model.Position]uint64{}
		}
		u.strays[d.Position] = d.serial
	}
	u.nextSerial++
	u.live++
	b.list, b.end, b.live, b.owed = append(b.list, d), u.nextSerial, b.live+1, b.owed+d.owed()
}

// blockOf returns the index of the first block that ends after a serial.
func (u *unsettled) blockOf(serial uint64) int {
	if len(u.blocks) == 0 || serial < u.blocks[0].end {
		return 0
	}
	return sort.Search(len(u.blocks), func(i int) bool { return serial < u.blocks[i].end })
}

// indexOf returns the index of the block's first delivery that has the serial or a later one.
func (b *block) indexOf(serial uint64) int {
	if len(b.list) == 0 || serial <= b.list[0].serial {
		return 0
	}
	i, _ := slices.BinarySearchFunc(b.list, serial, func(d Delivery, serial uint64) int { return cmp.Compare(d.serial, serial) })
	return i
}

// between yields the deliveries that are not settled, from one serial up to but excluding another.
func (u *unsettled) between(from, to uint64) iter.Seq[*Delivery] {
	return func(yield func(*Delivery) bool) {
		for b := u.blockOf(from); b < len(u.blocks); b++ {
			for i := u.blocks[b].indexOf(from); b < len(u.blocks) && i < len(u.blocks[b].list); i++ {
				if d := &u.blocks[b].list[i]; d.serial >= to || !d.settled && !yield(d) {
					return
				}
			}
		}
	}
}

func (u *unsettled) all() iter.Seq[*Delivery] { return u.between(0, u.nextSerial) }

func findIn(list []Delivery, ref model.MessageRef) *Delivery {
	for i := range list {
		if list[i].is(ref) {
			return &list[i]
		}
	}
	return nil
}

// find returns nil if the message is not there, or is settled.
func (u *unsettled) find(ref model.MessageRef) *Delivery {
	if u.live == 0 {
		return nil
	}
	front := u.blocks[0].list
	if d := findIn(front[:min(len(front), nearFront)], ref); d != nil {
		return d
	}
	var likely int
	if serial, isStray := u.strays[ref.Position]; isStray {
		likely = u.blockOf(serial)
	} else {
		likely = sort.Search(len(u.blocks), func(i int) bool { return ref.Position <= u.blocks[i].highest })
	}
	if likely == len(u.blocks) {
		return nil
	}
	d := findIn(u.blocks[likely].list, ref)
	for b, passed := 0, 0; d == nil && b < len(u.blocks) && passed < fewLive; b++ {
		d, passed = findIn(u.blocks[b].list, ref), passed+int(u.blocks[b].live)
	}
	return d
}

// beforeLastOwed counts n owed deliveries back from the end of a range of serials. It returns the owed delivery before those, or nil if the range has none.
func (u *unsettled) beforeLastOwed(from, to uint64, n int) *Delivery {
	for i := u.blockOf(to - 1); i >= 0 && from < u.blocks[i].end; i-- {
		b := &u.blocks[i]
		if b.end <= to && int(b.owed) <= n {
			n -= int(b.owed)
			continue
		}
		for j := b.indexOf(to) - 1; j >= 0 && b.list[j].serial >= from; j-- {
			if n -= int(b.list[j].owed()); n < 0 {
				return &b.list[j]
			}
		}
	}
	return nil
}

func (u *unsettled) setHeld(d *Delivery, held bool) {
	b := &u.blocks[u.blockOf(d.serial)]
	b.owed -= d.owed()
	d.held = held
	b.owed += d.owed()
}

// settle only marks the delivery, so pointers to deliveries stay valid until tidy.
func (u *unsettled) settle(d *Delivery) {
	i := u.blockOf(d.serial)
	u.blocks[i].live--
	u.blocks[i].owed -= d.owed()
	d.settled = true
	u.live--
	u.markUntidy(i)
	delete(u.strays, d.Position)
}

func (u *unsettled) markUntidy(block int) {
	if u.untidyTo == 0 || int32(block) < u.untidyFrom {
		u.untidyFrom = int32(block)
	}
	u.untidyTo = max(u.untidyTo, int32(block)+1)
}

// tidy frees the settled deliveries.
func (u *unsettled) tidy() {
	from, to, last := int(u.untidyFrom), int(u.untidyTo), len(u.blocks)-1
	if u.untidyFrom, u.untidyTo = 0, 0; to == 0 {
		return
	}
	if u.live == 0 {
		if u.strays = nil; cap(u.blocks) == 1 && cap(u.blocks[0].list) <= 2*nearFront {
			u.blocks[0] = block{list: u.blocks[0].list[:0]}
		} else {
			u.blocks = nil
		}
		return
	}
	// The last block stays even if it is empty, since the next delivery would need a new one.
	kept := from
	for i := from; i < to; i++ {
		if b := &u.blocks[i]; b.live > 0 || i == last {
			b.tidy(kept == 0, i == last)
			u.blocks[kept] = *b
			kept++
		}
	}
	if kept == 0 {
		clear(u.blocks[:to])
		u.blocks = u.blocks[to:]
		u.blocks[0].tidy(true, to == last)
	} else if kept < to {
		u.blocks = slices.Delete(u.blocks, kept, to)
	}
}

// tidy gives back the block's spare room too, unless the block is the first, which will soon be empty, or the last, which will fill.
func (b *block) tidy(isFirst, isLast bool) {
	for isFirst && b.list[0].settled {
		b.list = b.list[1:]
	}
	shrinks := !isFirst && !isLast && cap(b.list) > 2*int(b.live)
	if shrinks || len(b.list) > 2*int(b.live)+nearFront {
		b.list = slices.DeleteFunc(b.list, func(d Delivery) bool { return d.settled })
	}
	if shrinks {
		b.list = slices.Clone(b.list)
	}
}

// firstSerial is that of the oldest delivery. The list must not be empty.
func (u *unsettled) firstSerial() uint64 { return u.blocks[0].list[0].serial }

func (u *unsettled) settledThrough(serial uint64) bool {
	return u.live == 0 || u.firstSerial() > serial
}
