package transport

import (
	"context"
	"sync"
)

// rosters ends connections when their listener's or their term's context ends. A context.AfterFunc for each
// connection would cost more memory, and would start all their goroutines in the same moment.
type rosters struct {
	mu        sync.Mutex
	byContext map[context.Context]*roster
}

type roster struct {
	conns map[canceller]struct{}
	stop  func() bool
}

type canceller interface{ cancel(reason error) }

func (r *rosters) add(ctx context.Context, c canceller) {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := r.byContext[ctx]
	if list == nil {
		if r.byContext == nil {
			r.byContext = map[context.Context]*roster{}
		}
		list = &roster{conns: map[canceller]struct{}{}}
		r.byContext[ctx], list.stop = list, context.AfterFunc(ctx, func() { r.cancelAll(ctx, list) })
	}
	list.conns[c] = struct{}{}
}

func (r *rosters) remove(ctx context.Context, c canceller) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if list := r.byContext[ctx]; list != nil {
		if delete(list.conns, c); len(list.conns) == 0 {
			list.stop()
			delete(r.byContext, ctx)
		}
	}
}

func (r *rosters) cancelAll(ctx context.Context, list *roster) {
	r.mu.Lock()
	if r.byContext[ctx] == list {
		delete(r.byContext, ctx)
	}
	r.mu.Unlock()
	for c := range list.conns {
		c.cancel(context.Cause(ctx))
	}
}
