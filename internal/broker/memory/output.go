package memory

// SmallOutputBytes is how much may wait for one socket once half of the share Output is in use.
const SmallOutputBytes = 16 << 10

// AddOutput counts more deliveries that wait for sockets, or fewer if bytes is negative. A large message is not
// counted here, but in Large. AddOutput reports whether each socket must now keep to SmallOutputBytes.
func (p *Process) AddOutput(bytes int) (tight bool) {
	return p.used[Output].Add(int64(bytes)) > p.limit[Output]/2
}

// outputCopies allows for the transport, which copies a small message into its write buffer.
const outputCopies = 2

// OutputBytes is the size of the deliveries that wait for sockets.
func (p *Pool) OutputBytes() int { return int(p.process.used[Output].Load()) }

func (p *Pool) lentToOutput() int {
	return outputCopies * max(p.OutputBytes()-int(p.process.limit[Output]), 0)
}

// OutputClass says how much of the room for output a delivery may use, in eighths.
type OutputClass int

// The later classes go on when the earlier ones have to wait.
const (
	AnyOutput OutputClass = 4
	// FlowingOutput is from a destination whose consumers have all taken their earlier messages.
	FlowingOutput OutputClass = 7
	// SmallOutput is for a client whose messages are within SmallOutputBytes.
	SmallOutput OutputClass = 8
)

// HasRoomForOutput reports whether one more delivery may wait for a socket. exceptBytes is output that does not count against the class.
func (p *Pool) HasRoomForOutput(class OutputClass, exceptBytes int) bool {
	used := p.OutputBytes() - exceptBytes
	return used <= int(p.process.limit[Output])/2 || used < p.OutputRoomBytes()/8*int(class)
}

// OutputRoomBytes is all the room for output. Every socket takes one message of any size, so many slow
// sockets can pass the share Output. They then borrow up to three quarters of the pool's free room.
func (p *Pool) OutputRoomBytes() int {
	return int(p.process.limit[Output]) + max(p.lendableBytes()-p.unsettled.borrowedBytes(), 0)/4*3/outputCopies
}
