package directory

import "sync"

// entryOverheadBytes is about what an entry costs in a map, apart from its text.
const entryOverheadBytes = 200

// A cache keeps the entries that were written last, within maxBytes. It has two generations: when the new one has half
// of the bytes, the old one is dropped. Every entry in use is written again once it is stale, so those stay.
type cache[V any] struct {
	// charge is told of each change in the bytes that the cache holds.
	charge func(bytes int)

	mu           sync.Mutex
	maxBytes     int
	newer, older map[string]sized[V]
	newerBytes   int
	olderBytes   int
	evicted      uint64
}

type sized[V any] struct {
	value V
	bytes int
}

func (c *cache[V]) get(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.newer[key]
	if !ok {
		entry, ok = c.older[key]
	}
	return entry.value, ok
}

// put takes the size of what value points to.
func (c *cache[V]) put(key string, value V, bytes int) {
	bytes += len(key) + entryOverheadBytes
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.chargeSince(c.newerBytes + c.olderBytes)
	c.newerBytes, c.olderBytes = c.newerBytes-c.newer[key].bytes, c.olderBytes-c.older[key].bytes
	delete(c.newer, key)
	delete(c.older, key)
	if bytes > c.maxBytes/2 {
		c.evicted++
		return
	}
	if c.newer == nil || c.newerBytes+bytes > c.maxBytes/2 {
		c.evicted += uint64(len(c.older))
		c.older, c.olderBytes, c.newer, c.newerBytes = c.newer, c.newerBytes, map[string]sized[V]{}, 0
	}
	c.newer[key] = sized[V]{value, bytes}
	c.newerBytes += bytes
}

func (c *cache[V]) chargeSince(bytesBefore int) {
	if change := c.newerBytes + c.olderBytes - bytesBefore; change != 0 {
		c.charge(change)
	}
}

// close empties the cache for good.
func (c *cache[V]) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.chargeSince(c.newerBytes + c.olderBytes)
	c.newer, c.older, c.newerBytes, c.olderBytes, c.maxBytes = nil, nil, 0, 0, 0
}

func (c *cache[V]) use() (bytes int, evicted uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newerBytes + c.olderBytes, c.evicted
}
