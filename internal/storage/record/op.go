package record

import "github.com/keelmq/keelmq/internal/model"

// PartBytes is the most content that one operation carries. Larger content is
// staged as a blob, a part at a time.
const PartBytes = 512 << 10

// Record is one entry of the log: operations that apply together or not at all. A record states outcomes and not
// requests, so applying it needs no clock or configuration.
//
//	format | kind, fields | kind, fields | …
type Record []Op

// Op is one change to the store: a *Put, *Remove, *Part, *DropBlob, *Mark, *Save, *Erase, *Retain or *Unretain.
type Op interface {
	// Size is roughly the length of the encoding.
	Size() int
	kind() opKind
	code(*coder)
}

type opKind uint8

const (
	opPut opKind = iota + 1
	opRemove
	opPart
	opDropBlob
	opMark
	opSave
	opErase
	// Format 2 added the rest.
	opRetain
	opUnretain
)

// Put stores a message in each of its slots, and takes a reference to Blob for each.
type Put struct {
	Slots      []Slot
	Header     []byte
	Content    []byte // nil if Blob is set
	Blob       BlobID
	Bytes      uint32 // header and content, wherever the content is
	Expiration int64
}

// Remove deletes an entry. If the entry held the last reference to a blob, it deletes the blob too. The broker
// removes each entry exactly once, so the store need not check that the entry exists.
type Remove struct{ Ref }

// Part stores the next piece of a blob. The blob has no reference until a Put names it.
type Part struct {
	Blob    BlobID
	Number  uint64 // from zero
	Content []byte
}

// DropBlob deletes a blob that was never referenced.
type DropBlob struct{ Blob BlobID }

// Mark says that no entry of the priority level beyond Position has been dispatched.
type Mark struct {
	Level    Level
	Position model.Position
}

// Save writes a row.
type Save struct {
	Key   RowKey
	Value []byte
	// Tagged is set if Value may have tagged fields. It is not encoded itself, but makes the record one of format
	// 2.
	Tagged bool
}

// Erase deletes a row.
type Erase struct{ Key RowKey }

func (*Put) kind() opKind      { return opPut }
func (*Remove) kind() opKind   { return opRemove }
func (*Part) kind() opKind     { return opPart }
func (*DropBlob) kind() opKind { return opDropBlob }
func (*Mark) kind() opKind     { return opMark }
func (*Save) kind() opKind     { return opSave }
func (*Erase) kind() opKind    { return opErase }

const smallOpBytes = 40

// SlotBytes is what each slot adds to the Size of a Put.
const SlotBytes = 40

// Size implements Op.
func (o *Put) Size() int {
	return smallOpBytes + SlotBytes*len(o.Slots) + len(o.Header) + len(o.Content)
}

// Size implements Op.
func (*Remove) Size() int { return smallOpBytes }

// Size implements Op.
func (o *Part) Size() int { return smallOpBytes + len(o.Content) }

// Size implements Op.
func (*DropBlob) Size() int { return smallOpBytes }

// Size implements Op.
func (*Mark) Size() int { return smallOpBytes }

// Size implements Op.
func (o *Save) Size() int { return smallOpBytes + len(o.Value) }

// Size implements Op.
func (*Erase) Size() int { return smallOpBytes }

func (o *Put) code(c *coder) {
	length(c, &o.Slots)
	for i := range o.Slots {
		c.slot(&o.Slots[i])
	}
	unsigned(c, &o.Blob)
	unsigned(c, &o.Bytes)
	signed(c, &o.Expiration)
	c.bytes(&o.Header)
	c.bytes(&o.Content)
}

func (o *Remove) code(c *coder) { c.ref(&o.Ref) }

func (o *Part) code(c *coder) {
	unsigned(c, &o.Blob)
	unsigned(c, &o.Number)
	c.bytes(&o.Content)
}

func (o *DropBlob) code(c *coder) { unsigned(c, &o.Blob) }

func (o *Mark) code(c *coder) {
	c.level(&o.Level)
	unsigned(c, &o.Position)
}

func (o *Save) code(c *coder) {
	c.rowKey(&o.Key)
	c.bytes(&o.Value)
}

func (o *Erase) code(c *coder) { c.rowKey(&o.Key) }

// Size is roughly the length of the encoding.
func (r Record) Size() int {
	n := 1
	for _, op := range r {
		n += op.Size()
	}
	return n
}

// Encode returns the record as it is written to the log.
func (r Record) Encode() []byte {
	c := coder{buf: append(make([]byte, 0, r.Size()), byte(r.Format()))}
	for _, op := range r {
		c.buf = append(c.buf, byte(op.kind()))
		op.code(&c)
	}
	return c.buf
}

// Decode reverses Encode. The operations alias b.
func Decode(b []byte) (Record, error) {
	if len(b) == 0 {
		return nil, ErrMalformed
	} else if b[0] == 0 || Format(b[0]) > NewestFormat {
		return nil, unknown("record version", uint64(b[0]))
	}
	var r Record
	c := reader(b[1:])
	for len(c.buf) > 0 {
		var op Op
		switch kind := opKind(c.buf[0]); kind {
		case opPut:
			op = new(Put)
		case opRemove:
			op = new(Remove)
		case opPart:
			op = new(Part)
		case opDropBlob:
			op = new(DropBlob)
		case opMark:
			op = new(Mark)
		case opSave:
			op = &Save{Tagged: Format(b[0]) >= Format2}
		case opErase:
			op = new(Erase)
		case opRetain:
			op = new(Retain)
		case opUnretain:
			op = new(Unretain)
		default:
			return nil, unknown("operation", uint64(kind))
		}
		c.buf = c.buf[1:]
		op.code(&c)
		r = append(r, op)
	}
	if r.Format() > Format(b[0]) {
		return nil, ErrMalformed
	}
	return r, c.finish()
}
