package memory

import "sync/atomic"

// Process counts the memory that is used outside the broker's lock, and that outlives a term.
// Its methods may be called from any goroutine.
type Process struct {
	// MemoryBytes is the memory setting.
	MemoryBytes int64

	used  [purposeCount]atomic.Int64
	limit [purposeCount]int64
	// socketBytes is the part of the Pool that sockets hold, and socketLimit is the most that they may hold.
	socketBytes, socketLimit atomic.Int64
	// inputBytes is the part of socketBytes that is lent by BorrowForInput.
	inputBytes atomic.Int64
	// readerBytes is not part of socketBytes. What exceeds the readers' reserve counts against socketLimit too.
	readerBytes atomic.Int64
}

// processPurposes is the shares that a Process counts.
var processPurposes = []Purpose{Store, WriteBuffer, Log, Output, Frames, UnsizedFrames, Listings}

func NewProcess(memoryBytes int64) *Process {
	p := &Process{MemoryBytes: memoryBytes}
	for purpose := range purposeCount {
		p.limit[purpose] = purpose.Of(memoryBytes)
	}
	p.socketLimit.Store(p.limit[Clients] - p.ReaderReserveBytes())
	return p
}

// Add counts more of a share in use, or less if bytes is negative.
func (p *Process) Add(purpose Purpose, bytes int64) { p.used[purpose].Add(bytes) }

// Set is for the user of a share that does its own counting.
func (p *Process) Set(purpose Purpose, bytes int64) { p.used[purpose].Store(bytes) }

// Gauges returns the shares that the process counts.
func (p *Process) Gauges() []Gauge {
	gauges := make([]Gauge, len(processPurposes))
	for i, purpose := range processPurposes {
		gauges[i] = Gauge{purpose, p.used[purpose].Load(), p.limit[purpose]}
	}
	return gauges
}

// ReserveForSocket is AddForSocket for a newcomer that can be refused.
func (p *Process) ReserveForSocket(bytes int) error {
	if p.socketBytes.Add(int64(bytes))+p.lentToReaders() > p.socketLimit.Load() {
		p.AddForSocket(-bytes)
		return poolFull(Connections, p.MemoryBytes)
	}
	return nil
}

// AddForSocket counts more of the pool in use, or less if bytes is negative.
func (p *Process) AddForSocket(bytes int) { p.socketBytes.Add(int64(bytes)) }
