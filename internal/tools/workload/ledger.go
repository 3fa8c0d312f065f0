package workload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// A body starts with a header, which has the sender in its high bits and the sequence number in its low bits. The
// rest is pseudo-random bytes that are derived from the header.
const (
	headerBytes  = 8
	sequenceBits = 48
)

var (
	errDoubled = errors.New("arrived twice")
	errDamaged = errors.New("a message arrived with a body that was not sent")
)

// A ledger writes bodies, and checks each one that arrives. It remembers only the gaps in what has arrived, so its
// memory is bounded by the number of messages under way.
type ledger struct {
	seed      uint64
	bodyBytes int
	accounts  []account
}

type account struct {
	issued atomic.Uint64

	mu      sync.Mutex
	next    uint64 // one past the highest number that has arrived
	missing map[uint64]struct{}
}

func newLedger(senders, bodyBytes int) *ledger {
	l := &ledger{seed: rand.Uint64(), bodyBytes: bodyBytes, accounts: make([]account, senders)}
	for i := range l.accounts {
		l.accounts[i].missing = map[uint64]struct{}{}
	}
	return l
}

// issue fills body with the sender's next message.
func (l *ledger) issue(sender int, body []byte) {
	header := uint64(sender)<<sequenceBits | (l.accounts[sender].issued.Add(1) - 1)
	binary.LittleEndian.PutUint64(body, header)
	noise := rand.NewPCG(l.seed^header, header)
	for body = body[headerBytes:]; len(body) >= 8; body = body[8:] {
		binary.LittleEndian.PutUint64(body, noise.Uint64())
	}
	copy(body, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), noise.Uint64()))
}

func (l *ledger) intact(header uint64, rest []byte) bool {
	noise := rand.NewPCG(l.seed^header, header)
	for ; len(rest) >= 8; rest = rest[8:] {
		if binary.LittleEndian.Uint64(rest) != noise.Uint64() {
			return false
		}
	}
	return bytes.HasPrefix(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), noise.Uint64()), rest)
}

// enter checks a body that has arrived, and records it.
func (l *ledger) enter(body []byte) error {
	if len(body) != l.bodyBytes {
		return errDamaged
	}
	header := binary.LittleEndian.Uint64(body)
	sender, sequence := header>>sequenceBits, header&(1<<sequenceBits-1)
	if sender >= uint64(len(l.accounts)) || sequence >= l.accounts[sender].issued.Load() || !l.intact(header, body[headerBytes:]) {
		return errDamaged
	}
	a := &l.accounts[sender]
	a.mu.Lock()
	defer a.mu.Unlock()
	if sequence >= a.next {
		for ; a.next < sequence; a.next++ {
			a.missing[a.next] = struct{}{}
		}
		a.next++
		return nil
	}
	if _, awaited := a.missing[sequence]; !awaited {
		return fmt.Errorf("message %d of sender %d %w", sequence+1, sender+1, errDoubled)
	}
	delete(a.missing, sequence)
	return nil
}
