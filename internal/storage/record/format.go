package record

// Format is a version of the data format. Each version can hold everything that the one before it can.
type Format uint8

// The data formats.
const (
	Format1 Format = iota + 1
	// Format2 adds tagged fields to rows and envelopes, and the tables from formatTable on.
	Format2

	// NewestFormat is the newest format that this build reads and writes.
	NewestFormat = Format2
)

// FormatRow records the switch to a format. A store without this row is in format 1.
type FormatRow struct{ Format Format }

// Key implements Row.
func (*FormatRow) Key() RowKey { return RowKey{Table: formatTable} }

func (r *FormatRow) code(c *coder) {
	if unsigned(c, &r.Format); r.Format < Format2 || r.Format > NewestFormat {
		c.newer = unknown("data format", uint64(r.Format))
	}
	c.tagged()
}

// SwitchRecord returns the record that switches a store to the format.
func (f Format) SwitchRecord() Record { return Record{SaveRow(&FormatRow{Format: f})} }

func (t Table) format() Format {
	if t >= formatTable {
		return Format2
	}
	return Format1
}

// FormatOf returns the lowest format that can hold an operation.
func FormatOf(op Op) Format {
	switch op := op.(type) {
	case *Put:
		if len(op.Header) > 0 && op.Header[0] == taggedEnvelope {
			return Format2
		}
	case *Save:
		if op.Tagged {
			return Format2
		}
		return op.Key.Table.format()
	case *Erase:
		return op.Key.Table.format()
	case *Retain, *Unretain:
		return Format2
	}
	return Format1
}

// Format returns the lowest format that can hold the record. It is the first byte of the encoding.
func (r Record) Format() Format {
	format := Format1
	for _, op := range r {
		format = max(format, FormatOf(op))
	}
	return format
}

// EncodedFormat returns the format of an encoded record without decoding it.
func EncodedFormat(data []byte) Format {
	if len(data) == 0 {
		return Format1
	}
	return Format(data[0])
}
