package jolokia

import (
	"context"

	"github.com/keelmq/keelmq/internal/admin/monitor"
	"github.com/keelmq/keelmq/internal/broker/bulk"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
)

// Source is the broker, as one user may see and change it.
type Source interface {
	monitor.Source
	// AllowOperations is called once, before any part of a request that has an operation. It refuses a request from
	// another site, and fails unless this node leads. It returns the context for the rest of the request.
	AllowOperations() (context.Context, error)
	// Refused tells the audit trail of a request's failure, which Jolokia reports only inside its answer.
	Refused(what string, err error)
	// AwaitRoom is called before an answer of megabytes is made. Only a few requests have room at once, and each keeps it until it ends.
	AwaitRoom() error
	// Change runs f under the broker's lock, and waits for it to call done.
	Change(f func(o *operator.Operator, done func(error))) error
	// Create adds a destination, whose name is read as clients read it.
	Create(model.Destination) error
	// Start begins an operation on a queue's messages. to is a move's target, as it was written.
	Start(order bulk.Order, to string) (bulk.Status, error)
	Operations() ([]bulk.Status, error)
	// Browse shows up to limit of a queue's messages to visit, until visit returns false. visit must not keep a message.
	Browse(queue string, filter model.Filter, limit int, visit func(inspect.StoredMessage) bool) error
}
