package activemq

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// recital is what a new subscriber to advisories has yet to be told of: all that existed when it came.
// There may be a million things, so making the lists only copies pointers.
type recital struct {
	*extension
	subscriber *consumer.Consumer
	to         *route.Binding

	// destinations includes the temporary ones, which are told of first.
	temporaries, destinations []*route.Destination
	conns                     []*broker.Conn
	// consumers and producers are in the order of their connections. conn is the last connection that was told of.
	consumers []*consumer.Consumer
	producers []*broker.Producer
	conn      *broker.Conn
}

func (r *recital) listAll() {
	b := r.broker
	r.destinations, r.conns = slices.Clone(b.Routes.All()), slices.Clone(b.Conns())
	for _, conn := range r.conns {
		r.consumers, r.producers = append(r.consumers, conn.Consumers()...), append(r.producers, conn.Producers()...)
	}
}

// tellNext tells of the next thing, unless that has gone meanwhile. It reports false if there was none.
func (r *recital) tellNext() bool {
	switch {
	case r.subscriber.Closed():
		return false
	case len(r.temporaries) > 0:
		if d := container.PopFront(&r.temporaries); d.Exists() {
			r.adviseDestination(r.to, model.DestinationAdded, d)
		}
	case len(r.destinations) > 0:
		if d := container.PopFront(&r.destinations); d.Owner == nil && d.Exists() {
			r.adviseDestination(r.to, model.DestinationAdded, d)
		}
	case r.conn != nil && len(r.consumers) > 0 && r.consumers[0].Client == r.conn.Client:
		if c := container.PopFront(&r.consumers); !c.Closed() {
			r.adviseConsumer(r.to, model.ConsumerAdded, c)
		}
	case len(r.producers) > 0 && r.producers[0].Conn() == r.conn:
		if p := container.PopFront(&r.producers); !p.Closed() {
			r.adviseProducer(r.to, model.ProducerAdded, p)
		}
	case len(r.conns) > 0:
		if r.conn = container.PopFront(&r.conns); !r.conn.Closed() {
			r.adviseConnection(r.to, model.ConnectionAdded, r.conn)
		}
	default:
		return false
	}
	return true
}
