package store

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/record"
)

var formatRowKey = new(record.FormatRow).Key()

// FormatOf returns the data format of what has been written out to a database.
func FormatOf(kv KV) (record.Format, error) {
	k := rowKey(formatRowKey)
	value, err := kv.Get(k[:])
	if err != nil || value == nil {
		return record.Format1, err
	}
	return decodeFormat(value)
}

func decodeFormat(row []byte) (record.Format, error) {
	var state record.State
	err := state.AddRow(formatRowKey.Table, row)
	return state.Format(), err
}

// FormatOfCheckpoint returns the data format of a database that is not open.
func FormatOfCheckpoint(fs vfs.FS, dir string) (record.Format, error) {
	db, err := openWhole(fs, dir)
	if err != nil {
		return record.Format1, damageIn(dir, err)
	}
	format, err := FormatOf(&Pebble{db: db, dir: dir})
	return format, errors.Join(err, db.Close())
}
