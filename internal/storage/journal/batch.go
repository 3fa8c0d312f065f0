package journal

type batchKind byte

const (
	kindHeader batchKind = 1 + iota
	kindOrdinary
	kindSeal
)

const (
	linkBytes        = 16
	preambleBytes    = 1 + 40 + 16
	entryHeaderBytes = 13
)

// preamble is the part of a batch that precedes its entries.
type preamble struct {
	kind     batchKind
	link     link // in a header only
	state    State
	previous entryID
}

// link names the segment before this one. The zero link starts a log.
type link struct{ number, end uint64 }

type entryID struct{ index, term uint64 }

// before orders the last entries of two logs as Raft does in an election.
func (id entryID) before(other entryID) bool {
	return id.term < other.term || id.term == other.term && id.index < other.index
}

// fields lists the integers that follow the kind, in their order on disk.
func (p *preamble) fields() [9]*uint64 {
	return [...]*uint64{
		&p.link.number, &p.link.end,
		&p.state.Node, &p.state.Term, &p.state.Vote, &p.state.Commit, &p.state.Installing,
		&p.previous.index, &p.previous.term,
	}
}

// firstField returns the index in fields of the first field that a batch of this kind has.
func (k batchKind) firstField() int {
	if k == kindHeader {
		return 0
	}
	return linkBytes / 8
}

func (w *writer) putPreamble(p preamble) {
	var buf [preambleBytes + linkBytes]byte
	raw := append(buf[:0], byte(p.kind))
	fields := p.fields()
	for _, field := range fields[p.kind.firstField():] {
		raw = le.AppendUint64(raw, *field)
	}
	w.put(raw)
}

func (w *writer) putEntry(e Entry) {
	var raw [entryHeaderBytes]byte
	le.PutUint64(raw[:], e.Term)
	raw[8] = e.Kind
	le.PutUint32(raw[9:], uint32(len(e.Data)))
	w.put(raw[:])
	w.put(e.Data)
}

// preamble reads the start of the next batch.
func (r *reader) preamble() (preamble, error) {
	var p preamble
	var raw [8]byte
	if err := r.load(true); err != nil {
		return p, err
	}
	if err := r.read(raw[:1]); err != nil {
		return p, err
	}
	p.kind = batchKind(raw[0])
	isFirst := r.next == sectorBytes
	if p.kind < kindHeader || p.kind > kindSeal || (p.kind == kindHeader) != isFirst {
		return p, r.damage("a batch of the wrong kind")
	}
	fields := p.fields()
	for _, field := range fields[p.kind.firstField():] {
		if err := r.read(raw[:]); err != nil {
			return p, err
		}
		*field = le.Uint64(raw[:])
	}
	return p, nil
}

// entryHeader returns the next entry without index or data, and the data's length.
func (r *reader) entryHeader() (Entry, int, error) {
	var raw [entryHeaderBytes]byte
	if err := r.read(raw[:]); err != nil {
		return Entry{}, 0, err
	}
	length := int64(le.Uint32(raw[9:]))
	if length > min(MaxEntryBytes, r.limit-r.offset()) {
		return Entry{}, 0, r.damage("an entry longer than its segment, or than any may be")
	}
	return Entry{Term: le.Uint64(raw[:]), Kind: raw[8]}, int(length), nil
}

// nextEntryHeader is like entryHeader, but moves on to a later batch if the current one has no more entries.
func (r *reader) nextEntryHeader() (Entry, int, error) {
	for !r.inBatch() {
		if _, err := r.preamble(); err != nil {
			return Entry{}, 0, err
		}
	}
	return r.entryHeader()
}

func batchSpan(entries []Entry) int64 {
	payload := preambleBytes
	for _, e := range entries {
		payload += entryHeaderBytes + len(e.Data)
	}
	return sectorSpan(payload)
}
