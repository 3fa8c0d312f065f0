package memory

import "github.com/keelmq/keelmq/internal/model"

// Pool is the share for the things that clients create. Any mix of them may fill it.
//
// Whoever creates such a thing for a client calls Check first. Add never fails, because stored data must always
// be recovered and an accepted message must always find its queue. The pool can therefore hold more than its
// limit, and then refuses newcomers until it has room again.
type Pool struct {
	process   *Process
	unsettled *Unsettled
	// limit and setAside add up to the share.
	limit, setAside int
	used            [kindCount]int
}

// Kind is a kind of thing that the pool holds.
type Kind uint8

// The kinds.
const (
	Connections Kind = iota
	Consumers
	Producers
	// Destinations includes durable subscriptions, the index of retained messages and the selectors that queues remember.
	Destinations
	OpenTransactions
	// Duplicates is the keys and sequence numbers by which a duplicate is recognised.
	Duplicates
	// Sessions is the MQTT sessions and wills that outlive their connections. The others count as Connections.
	Sessions

	kindCount
)

// String is the kind's name in errors, metrics and the manual.
func (k Kind) String() string {
	return [...]string{"connections", "consumers", "producers", "destinations", "transactions", "duplicates", "sessions"}[k]
}

// Limit is the pool's size in bytes.
func (p *Pool) Limit() int { return p.limit }

// SetAside takes some bytes out of the pool, or gives them back if bytes is negative.
func (p *Pool) SetAside(bytes int) { p.limit, p.setAside = p.limit-bytes, p.setAside+bytes }

// Add counts more in use, or less if bytes is negative.
func (p *Pool) Add(k Kind, bytes int) { p.used[k] += bytes }

// Check refuses a newcomer that does not fit.
func (p *Pool) Check(k Kind, bytes int) error {
	if p.usedBy(k)+bytes > p.ceiling(k) {
		return poolFull(k, p.process.MemoryBytes)
	}
	return nil
}

func poolFull(k Kind, memoryBytes int64) error {
	return model.Refuse(model.LimitReached, "the broker has no memory for more %s: the share %q of its %d MiB is used up; "+
		"close connections or consumers, remove destinations, or raise memory", k, Clients, memoryBytes>>20)
}

func (p *Pool) usedBy(k Kind) int {
	if k == Connections {
		return p.used[k] + int(p.process.socketBytes.Load()+p.process.lentToReaders())
	}
	return p.used[k]
}

// reservedBytes is kept for each kind, whatever the others hold. So a client can still connect and
// consume when destinations have filled the pool, as after a restart with less memory.
func (p *Pool) reservedBytes() int { return p.limit / 128 }

// openBytes is the pool without the readers' reserve.
func (p *Pool) openBytes() int { return p.limit - int(p.process.ReaderReserveBytes()) }

// ceiling is the most that a kind may hold, given what the others hold now.
func (p *Pool) ceiling(k Kind) int {
	bytes := p.openBytes() - p.lentBytes()
	for other := range kindCount {
		if other != k {
			bytes -= max(p.usedBy(other), p.reservedBytes())
		}
	}
	return max(bytes, p.reservedBytes())
}

func (p *Pool) lentBytes() int { return p.unsettled.borrowedBytes() + p.lentToOutput() }

// lendableBytes is the room that no kind holds or has reserved.
func (p *Pool) lendableBytes() int {
	bytes := p.openBytes()
	for k := range kindCount {
		bytes -= max(p.usedBy(k), p.reservedBytes())
	}
	return max(bytes, 0)
}

// PublishRoom tells the Process how much room is left for sockets, which are accepted without the broker's lock.
func (p *Pool) PublishRoom() {
	if limit := int64(p.ceiling(Connections) - p.used[Connections]); limit != p.process.socketLimit.Load() {
		p.process.socketLimit.Store(limit)
	}
}

// Holdings is the bytes that a pool holds.
type Holdings struct {
	ByKind [kindCount]int
	// Lent is what unsettled messages and output have borrowed.
	Lent int
}

func (p *Pool) Holdings() Holdings {
	h := Holdings{Lent: p.lentBytes()}
	for k := range kindCount {
		h.ByKind[k] = p.usedBy(k)
	}
	h.ByKind[Connections] += int(min(p.process.readerBytes.Load(), p.process.ReaderReserveBytes()))
	return h
}

func (h Holdings) Total() int {
	total := h.Lent
	for _, bytes := range h.ByKind {
		total += bytes
	}
	return total
}
