// Package rest is ActiveMQ's REST endpoint, which sends a message for a POST and consumes one for a GET or a DELETE.
// It leaves routes, logins, the check of the origin and deadlines to its caller.
package rest

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
)

// Path is where ActiveMQ serves the endpoint.
const Path = "/api/message"

// Caller is what the HTTP server does for one request.
type Caller interface {
	// Principal is zero if the broker has no users.
	Principal() model.Principal
	// Term fails unless this node leads.
	Term() (*node.Term, error)
	// Locked runs f under the broker's lock, unless the request ends first. After an error f may still be running.
	Locked(f func(*broker.Broker)) error
	// Settle is Locked for a call that must be made even if the client has gone. It waits for f only for a limited time.
	Settle(f func(*broker.Broker))
	// ReadBody returns the request's body, once there is memory for it.
	ReadBody() ([]byte, error)
	// ParseName reads a name as clients do. The result must be called under the broker's lock.
	ParseName(model.Destination) (func(*broker.Broker) model.Destination, error)
	// Send gives the message an id, reads its Destination and ReplyTo as clients do, and returns once the message is stored.
	Send(*model.Message) error
	// Content returns what a message's body holds, once there is memory for it. A map or a stream is JSON.
	Content(*model.Message) ([]byte, error)
}

// ErrInterrupted marks a request that has consumed nothing because the broker could not go on with it.
var ErrInterrupted = errors.New("no message was consumed")

// Endpoint answers the requests. Its zero value is ready for use.
type Endpoint struct {
	// consuming counts the requests that wait for a message, or write one.
	consuming atomic.Int64

	mu sync.Mutex
	// kept has the subscriptions of each term that has not ended.
	kept map[*node.Term]*subscriptions
}

// Serve answers a request for Path or for a path below it. It returns an error only if it has written nothing.
func (e *Endpoint) Serve(w http.ResponseWriter, r *http.Request, c Caller) error {
	term, err := c.Term()
	if err != nil {
		return err
	}
	body, err := c.ReadBody()
	if err != nil {
		return err
	}
	p, err := readParameters(r, body)
	switch {
	case err != nil:
		return err
	case r.Method != http.MethodPost:
		return e.consume(w, r, c, term, p)
	case p.Get("action") == "unsubscribe" && p.Has("clientId"):
		kept := e.subscriptionsOf(term)
		return c.Locked(func(*broker.Broker) { kept.unsubscribe(client{c.Principal().Name, p.Get("clientId")}) })
	}
	return send(w, c, p)
}

func invalid(format string, args ...any) error {
	return model.Refuse(model.MessageInvalid, format, args...)
}
