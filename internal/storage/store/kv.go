package store

// KV is the ordered key-value database under the store. Writes are not durable
// until flushed, and a crash keeps a prefix of the batches.
type KV interface {
	// Get returns a copy of the value, or nil if there is none.
	Get(key []byte) ([]byte, error)
	// GetFlushed is Get as it would answer after a crash.
	GetFlushed(key []byte) ([]byte, error)
	// Iterate covers the keys from low up to but excluding high.
	Iterate(low, high []byte) (Iterator, error)
	NewBatch(bytes int) Batch
	DeleteRange(low, high []byte) error
	// Flush makes every committed batch durable.
	Flush() error
	DiskBytes() uint64
	Close() error
}

// Iterator walks keys in order. What it returns is valid until it moves.
type Iterator interface {
	SeekGE(key []byte) bool
	Next() bool
	Valid() bool
	Key() []byte
	ValueAndErr() ([]byte, error)
	Close() error
}

// Batch is writes that a crash keeps or loses together.
type Batch interface {
	// Set writes the pieces, joined, as the value.
	Set(key []byte, pieces ...[]byte) error
	Delete(key []byte) error
	// Commit applies and releases the batch.
	Commit() error
}
