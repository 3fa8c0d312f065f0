package node

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// DataFormat returns the format of this node's data directory. It rises when the node stores the
// entry of the switch, which is before that entry commits.
func (e *Engine) DataFormat() record.Format { return e.dir.Format() }

// beforeStoring is called by the log with each record, before the record is stored or sent.
func (e *Engine) beforeStoring(data []byte) error { return e.raiseFormat(record.EncodedFormat(data)) }

// raiseFormat keeps older releases away from this node's directory and from its messages.
func (e *Engine) raiseFormat(format record.Format) error {
	if format <= e.dir.Format() {
		return nil
	}
	if err := e.dir.RaiseFormat(format); err != nil {
		return err
	}
	if e.committed.Load() > 0 { // a new log is no news
		e.cfg.Logger.Info("the data directory has a new format, which older releases cannot open", "format", format)
	}
	if c := e.cluster; c != nil && c.transport != nil {
		c.transport.RequireFormat(format)
	}
	return nil
}

// foundingFormat is the newest format that this node and all the other founders read.
func foundingFormat(others []answer) record.Format {
	if slices.ContainsFunc(others, func(a answer) bool { return a.NewestFormat() < record.NewestFormat }) {
		return record.Format1
	}
	return record.NewestFormat
}
