package store

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Checkpoint creates a separate database in dir, which must not exist, with everything that has been written out.
// The copy shares files with this database, so it takes little time or disk. Any goroutine may call it.
func (p *Pebble) Checkpoint(dir string) error {
	// Without a write-ahead log, a checkpoint holds only what is flushed.
	if err := p.Flush(); err != nil {
		return err
	}
	return p.db.Checkpoint(dir)
}

// Inspect reads all of a checkpoint, so that damage does not spread from one node
// to the next, and returns what it has applied. It changes none of the data.
func Inspect(ctx context.Context, fs vfs.FS, dir string) (Applied, error) {
	applied, err := inspect(ctx, fs, dir)
	return applied, damageIn(dir, err)
}

func inspect(ctx context.Context, fs vfs.FS, dir string) (_ Applied, err error) {
	db, err := openWhole(fs, dir)
	if err != nil {
		return Applied{}, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	it, err := db.NewIter(nil)
	if err != nil {
		return Applied{}, err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		if _, err = it.ValueAndErr(); err == nil {
			err = ctx.Err()
		}
	}
	if err = errors.Join(err, it.Close()); err != nil {
		return Applied{}, err
	}
	value, err := (&Pebble{db: db, dir: dir}).Get(metaKey[:])
	if err != nil {
		return Applied{}, err
	}
	m, err := decodeMeta(value)
	return m.Applied, err
}
