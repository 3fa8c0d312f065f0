package memory

// BorrowForInput takes room in the pool for what a busy connection reads, and reports whether there was any.
// Such loans take at most a quarter of the pool's free room, so a burst of senders does not keep new clients out.
func (p *Process) BorrowForInput(bytes int) bool {
	lent, used := p.inputBytes.Add(int64(bytes)), p.socketBytes.Add(int64(bytes))
	if 3*lent > p.socketLimit.Load()-used-p.lentToReaders() {
		p.ReturnForInput(bytes)
		return false
	}
	return true
}

// ReturnForInput ends a loan.
func (p *Process) ReturnForInput(bytes int) {
	p.inputBytes.Add(-int64(bytes))
	p.socketBytes.Add(-int64(bytes))
}

// ReaderReserveBytes is the part of the pool that only readers may use, so that connections are still read when the pool is full.
// A reader is the goroutine and the buffer of a connection that is not idle.
func (p *Process) ReaderReserveBytes() int64 { return p.limit[Clients] / 64 }

// ReaderLoanBytes is how much the readers may take beyond their reserve. It is three quarters of the room that nothing else holds.
func (p *Process) ReaderLoanBytes() int64 {
	return max(p.socketLimit.Load()-p.socketBytes.Load(), 0) / 4 * 3
}

// SetReaderBytes says how much the readers hold.
func (p *Process) SetReaderBytes(bytes int64) { p.readerBytes.Store(bytes) }

// HasRoomForInput reports whether the readers have used less than half of what they may borrow. A reader may then keep more than its buffer.
func (p *Process) HasRoomForInput() bool { return 2*p.readerBytes.Load() < p.ReaderLoanBytes() }

func (p *Process) lentToReaders() int64 { return max(p.readerBytes.Load()-p.ReaderReserveBytes(), 0) }
