package memory

// BorrowForInput takes room in the pool for what a busy connection reads, and reports whether there was any.
// Such loans take at most a quarter of the pool's free room, so a burst of senders does not keep new clients out.
func (p *Process) BorrowForInput(bytes int) bool {
	lent, used := p.inputBytes.Add(int64(bytes)), p.socketBytes.Add(int64(bytes))
	if 3*lent > p.socketLimit.Load()-used {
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
