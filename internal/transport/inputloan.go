package transport

// inputLoanBytes covers a read buffer of LargeFrameBytes, and the requests that are decoded from it.
const inputLoanBytes = 2 * LargeFrameBytes

// BorrowInput reports whether the connection may now read LargeFrameBytes at a time. It never waits. If it reports false,
// the protocol keeps to its small buffer, and calls AdmitFrame for any frame that does not fit there.
func (c *Conn[O]) BorrowInput() bool {
	m := &c.memory
	m.hasInputLoan = m.hasInputLoan || c.Shared.Node.Memory().BorrowForInput(inputLoanBytes)
	return m.hasInputLoan
}

// HasRoomForInput reports whether the protocol may keep up to LargeFrameBytes of a message without a loan or a share. It must report
// those bytes with SetDecoderBytes.
func (c *Conn[O]) HasRoomForInput() bool { return c.Shared.Node.Memory().HasRoomForInput() }

// ReturnInput is called once all that was read has been handled. Without a loan it does nothing.
func (c *Conn[O]) ReturnInput() {
	if m := &c.memory; m.hasInputLoan {
		m.hasInputLoan = false
		c.Shared.Node.Memory().ReturnForInput(inputLoanBytes)
	}
}
