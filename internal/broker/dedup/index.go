// Package dedup recognises a message that the broker has accepted before. A failover client's resend is
// known by its producer's sequence number, and an application's own repeat by its deduplication key.
package dedup

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Index remembers sequence numbers and keys, and keeps both in the log.
type Index struct {
	log       *commit.Log
	producers producers
	keys      keyWindow
}

// NewIndex remembers the latest maxKeys keys, and up to as many older ones. It remembers the numbers of maxProducers producers.
func NewIndex(log *commit.Log, pool *memory.Pool, maxKeys, maxProducers int) *Index {
	x := &Index{
		log:       log,
		producers: producers{pool: pool, limit: maxProducers, byID: map[producerKey]*producer{}, byConnection: map[connectionKey]*container.Set[*producer]{}},
		keys:      keyWindow{pool: pool, limit: maxKeys, known: map[record.Digest]struct{}{}, shares: map[uint64]*keyShare{}},
	}
	log.BeforeSeal(x.producers.writeChanged)
	return x
}

// Recover takes the stored rows.
func (x *Index) Recover(state *record.State) {
	slices.SortStableFunc(state.Producers, func(a, b record.ProducerRow) int { return cmp.Compare(a.LastUsed, b.LastUsed) })
	for _, row := range state.Producers {
		x.producers.add(row).saved = true
	}
	for _, row := range state.DedupKeys {
		x.keys.add(row)
	}
}
