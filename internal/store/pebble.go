package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// PebbleConfig says where and how large the database is.
type PebbleConfig struct {
	FS  vfs.FS
	Dir string
	// MemoryBytes covers the block cache and the memtables.
	MemoryBytes int64
	Logger      *slog.Logger
	// Failed is told of a background error or of damage. It must not block.
	Failed func(error)
}

// Pebble is the KV that the broker runs on. Its own write-ahead log is off: the
// journal is the log, and Pebble's would take a flipped bit for its end.
type Pebble struct {
	db  *pebble.DB
	dir string
}

// pebbleFormat is part of the data format: Pebble raises a database to it for good.
const pebbleFormat = pebble.FormatValueSeparation

// manifestBytes is when Pebble may replace the history of its files with a list of those that are left.
// A start reads the history twice, at about 35 ms a MiB, and by default it grows to 128 MiB.
const manifestBytes = 64 << 10

// OpenPebble opens or creates the database.
func OpenPebble(cfg PebbleConfig) (*Pebble, error) {
	if err := checkStore(cfg.FS, cfg.Dir); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", cfg.Dir, err)
	}
	options := &pebble.Options{
		FS:                          checkedValueFiles{orderedMarkers{cfg.FS}},
		DisableWAL:                  true,
		FormatMajorVersion:          pebbleFormat,
		CacheSize:                   cfg.MemoryBytes,
		MemTableSize:                uint64(cfg.MemoryBytes / 6),
		MemTableStopWritesThreshold: 3,
		L0StopWritesThreshold:       1000,
		MaxManifestFileSize:         manifestBytes,
		DisableConsistencyCheck:     true, // checkStore has done that and more
		Logger:                      pebbleLogger{cfg.Logger, cfg.Failed},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					cfg.Failed(fmt.Errorf("store in %s: %w", cfg.Dir, damageIn(cfg.Dir, err)))
				}
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				cfg.Failed(&damageError{info.Path, info.Details})
			},
		},
	}
	for i := range options.Levels {
		options.Levels[i].BlockSize = 32 << 10
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Experimental.EnableColumnarBlocks = func() bool { return true }
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           512,
			MaxBlobReferenceDepth: 100,
			RewriteMinimumAge:     5 * time.Second,
			TargetGarbageRatio:    0.2,
		}
	}
	db, err := pebble.Open(cfg.Dir, options)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", cfg.Dir, damageIn(cfg.Dir, err))
	}
	return &Pebble{db, cfg.Dir}, nil
}

// Get implements KV.
func (p *Pebble) Get(key []byte) ([]byte, error) {
	value, closer, err := p.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, damageIn(p.dir, err)
	}
	return bytes.Clone(value), damageIn(p.dir, closer.Close())
}

// GetFlushed implements KV.
func (p *Pebble) GetFlushed(key []byte) (value []byte, err error) {
	it, err := p.db.NewIter(&pebble.IterOptions{
		LowerBound:                key,
		UpperBound:                append(bytes.Clone(key), 0),
		OnlyReadGuaranteedDurable: true,
	})
	if err != nil {
		return nil, err
	}
	if it.First() {
		value, err = it.ValueAndErr()
		value = bytes.Clone(value)
	}
	return value, damageIn(p.dir, cmp.Or(err, it.Close()))
}

// Iterate implements KV.
func (p *Pebble) Iterate(low, high []byte) (Iterator, error) {
	it, err := p.db.NewIter(&pebble.IterOptions{LowerBound: low, UpperBound: high})
	if err != nil {
		return nil, err
	}
	return pebbleIterator{it, p.dir}, nil
}

// NewBatch implements KV.
func (p *Pebble) NewBatch(bytes int) Batch { return pebbleBatch{p.db.NewBatchWithSize(bytes)} }

// DeleteRange implements KV.
func (p *Pebble) DeleteRange(low, high []byte) error {
	return p.db.DeleteRange(low, high, pebble.NoSync)
}

// Flush implements KV.
func (p *Pebble) Flush() error { return p.db.Flush() }

// Compact implements KV.
func (p *Pebble) Compact(ctx context.Context) error {
	return damageIn(p.dir, p.db.Compact(ctx, []byte{0}, []byte{0xff}, false))
}

// DiskBytes implements KV.
func (p *Pebble) DiskBytes() uint64 { return p.db.Metrics().DiskSpaceUsage() }

// Close implements KV. What was not flushed is lost.
func (p *Pebble) Close() error { return p.db.Close() }

type pebbleIterator struct {
	*pebble.Iterator
	dir string
}

func (it pebbleIterator) ValueAndErr() ([]byte, error) {
	value, err := it.Iterator.ValueAndErr()
	return value, damageIn(it.dir, err)
}

func (it pebbleIterator) Close() error { return damageIn(it.dir, it.Iterator.Close()) }

type pebbleBatch struct{ batch *pebble.Batch }

func (b pebbleBatch) Set(key []byte, pieces ...[]byte) error {
	length := 0
	for _, piece := range pieces {
		length += len(piece)
	}
	op := b.batch.SetDeferred(len(key), length)
	copy(op.Key, key)
	value := op.Value
	for _, piece := range pieces {
		value = value[copy(value, piece):]
	}
	return op.Finish()
}

func (b pebbleBatch) Delete(key []byte) error { return b.batch.Delete(key, nil) }

func (b pebbleBatch) Commit() error {
	return errors.Join(b.batch.Commit(pebble.NoSync), b.batch.Close())
}

type pebbleLogger struct {
	logger *slog.Logger
	failed func(error)
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("store", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("store", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return, and an embedded broker must not end its process, so
// the calling goroutine stays here for good while the broker stops around it.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.failed(fmt.Errorf("store: %s", fmt.Sprintf(format, args...)))
	select {}
}
