package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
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

	// The remaining fields are optional, and are for a caller that watches the disk's free space. The functions
	// must not block.

	// StepBytes, if it is less than defaultStepBytes, makes tables and compactions smaller in proportion.
	StepBytes int64
	// DiskShort reports whether the disk is short of space. Compactions then copy a value only if that frees space,
	// and leave no garbage.
	DiskShort func() bool
	// CompactionBegan is called before each compaction writes.
	CompactionBegan func()
}

// defaultStepBytes is the StepBytes at which Pebble's own sizes apply.
const defaultStepBytes = 16 << 20

// Pebble is the KV that the broker runs on. Pebble's own write-ahead log is off. The journal does that job, and
// Pebble would mistake a flipped bit for the end of its log.
type Pebble struct {
	db        *pebble.DB
	dir       string
	diskShort func() bool
	// failed is cancelled by an error in Pebble's background work.
	failed context.Context
}

// pebbleFormat is part of the data format: Pebble raises a database to it for good.
const pebbleFormat = pebble.FormatValueSeparation

// manifestBytes is the size at which Pebble may rewrite its manifest, which replaces the history of its files with
// a list of the live ones. A start reads the manifest twice, at about 35 ms a MiB, and Pebble's default is 128
// MiB.
const manifestBytes = 64 << 10

// OpenPebble opens or creates the database.
func OpenPebble(cfg PebbleConfig) (*Pebble, error) {
	if err := checkStore(cfg.FS, cfg.Dir); err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", cfg.Dir, err)
	}
	failed, fail := context.WithCancelCause(context.Background())
	report := func(err error) {
		cfg.Failed(err)
		fail(err)
	}
	if cfg.DiskShort == nil {
		cfg.DiskShort = func() bool { return false }
	}
	if cfg.CompactionBegan == nil {
		cfg.CompactionBegan = func() {}
	}
	var opened atomic.Bool
	stepBytes := min(defaultStepBytes, max(cmp.Or(cfg.StepBytes, defaultStepBytes), 512<<10))
	options := &pebble.Options{
		LBaseMaxBytes:               4 * stepBytes,
		FS:                          checkedValueFiles{orderedMarkers{deferErrors(cfg.FS)}},
		DisableWAL:                  true,
		FormatMajorVersion:          pebbleFormat,
		CacheSize:                   cfg.MemoryBytes,
		MemTableSize:                uint64(min(cfg.MemoryBytes/4, 1<<30)), // Pebble refuses 4 GiB
		MemTableStopWritesThreshold: 3,
		L0StopWritesThreshold:       1000,
		MaxManifestFileSize:         manifestBytes,
		DisableConsistencyCheck:     true, // checkStore has done that and more
		Logger:                      pebbleLogger{cfg.Logger, report},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					report(fmt.Errorf("store in %s: %w", cfg.Dir, damageIn(cfg.Dir, err)))
				}
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				cfg.Failed(&damageError{info.Path, info.Details})
			},
			CompactionBegin:      func(pebble.CompactionInfo) { cfg.CompactionBegan() },
			BlobFileRewriteBegin: func(pebble.BlobFileRewriteInfo) { cfg.CompactionBegan() },
		},
	}
	options.TargetFileSizes[0] = max(stepBytes/8, 256<<10)
	for i := range options.Levels {
		options.Levels[i].BlockSize = 32 << 10
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Experimental.EnableColumnarBlocks = func() bool { return true }
	options.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, nextFileBound(start), nil
	}
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		policy := pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           minBodyBytes,
			MaxBlobReferenceDepth: 100,
			RewriteMinimumAge:     5 * time.Second,
			TargetGarbageRatio:    0.2,
		}
		// While it opens, Pebble validates the policy and writes it to a file. So change the policy only
		// afterwards.
		if opened.Load() && cfg.DiskShort() {
			policy.MaxBlobReferenceDepth, policy.TargetGarbageRatio = math.MaxInt32, 0
		}
		return policy
	}
	db, err := pebble.Open(cfg.Dir, options)
	opened.Store(true)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", cfg.Dir, damageIn(cfg.Dir, err))
	}
	return &Pebble{db: db, dir: cfg.Dir, diskShort: cfg.DiskShort, failed: failed}, nil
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

// Flush implements KV. It does not call Pebble's Flush, which retries a failed flush for ever.
func (p *Pebble) Flush() error {
	flushed, err := p.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-p.failed.Done():
		return context.Cause(p.failed)
	}
}

// DiskBytes implements KV.
func (p *Pebble) DiskBytes() uint64 { return p.db.Metrics().DiskSpaceUsage() }

// MemoryBytes is the size of the block cache and the memtables.
func (p *Pebble) MemoryBytes() int64 {
	m := p.db.Metrics()
	return m.BlockCache.Size + int64(m.MemTable.Size+m.MemTable.ZombieSize)
}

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

// fatalError is what Pebble has passed to Fatalf.
type fatalError struct {
	text  string
	cause error
}

func (e *fatalError) Error() string { return e.text }
func (e *fatalError) Unwrap() error { return e.cause }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("store", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("store", "detail", fmt.Sprintf(format, args...))
}

// Fatalf reports the failure and then blocks for ever. Pebble requires that it not return, and an embedded broker
// must not end its process. The rest of the broker stops without this goroutine.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	fatal := &fatalError{text: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			fatal.cause = cause
		}
	}
	l.failed(fmt.Errorf("store: %w", fatal))
	select {}
}
