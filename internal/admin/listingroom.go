package admin

import (
	"context"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/operator"
)

// listingRoom is one part of the share memory.Listings. The API, the scrapes and ActiveMQ's endpoints each have
// a part, so that a slow client of one kind does not keep the other kinds waiting.
type listingRoom struct {
	free  *semaphore.Weighted
	bytes int64
	// percent is the size of a request's listings and answer, measured against the memory of the things that they describe.
	percent int64
}

const (
	listingRooms    = 3
	minListingBytes = 64 << 10
)

func newListingRoom(memoryBytes, percent int64) *listingRoom {
	bytes := max(memory.Listings.Of(memoryBytes)/listingRooms, minListingBytes)
	return &listingRoom{semaphore.NewWeighted(bytes), bytes, percent}
}

// askForList is ask for a list that grows with the broker's destinations, clients or the like.
func askForList[T any](r *request, f func(*operator.Operator, func(T, error))) (T, error) {
	return askForListWithin(r.Context(), r, r.server.apiRoom, f)
}

// askForListWithin waits for memory before a request's first list, and holds that memory until the request has been answered.
// A request that needs more than the whole room runs alone.
func askForListWithin[T any](ctx context.Context, r *request, room *listingRoom, f func(*operator.Operator, func(T, error))) (list T, err error) {
	if !r.lists {
		overview, err := askWithin(ctx, r, (*operator.Operator).Overview)
		if err != nil {
			return list, err
		}
		bytes := minListingBytes + int64(overview.Pool.Total()-overview.Pool.Lent)*room.percent/100
		weight, gauges := min(bytes, room.bytes), r.server.node.Memory()
		if room.free.Acquire(ctx, weight) != nil {
			return list, unavailable("the share %q of the broker's memory is in use by other requests: try again, or raise memory", memory.Listings)
		}
		gauges.Add(memory.Listings, bytes)
		r.lists, r.releases = true, append(r.releases, func() {
			gauges.Add(memory.Listings, -bytes)
			room.free.Release(weight)
		})
	}
	return askWithin(ctx, r, f)
}

const (
	// maxLongOrders is how many requests with over shortOrderBytes of instructions are handled at once.
	maxLongOrders   = 4
	shortOrderBytes = 16 << 10
)

// orderBody is the body of a request that carries instructions, and no message. It waits for a place once it turns out to be long.
type orderBody struct {
	io.ReadCloser
	request   *request
	readBytes int
	hasPlace  bool
}

// limitLongOrders comes before the body of such a request is read.
func (r *request) limitLongOrders() { r.Body = &orderBody{ReadCloser: r.Body, request: r} }

func (b *orderBody) Read(p []byte) (int, error) {
	if b.readBytes > shortOrderBytes && !b.hasPlace {
		if err := b.request.reserve(b.request.server.ordering, 1); err != nil {
			return 0, err
		}
		b.hasPlace = true
	}
	n, err := b.ReadCloser.Read(p)
	b.readBytes += n
	return n, err
}
