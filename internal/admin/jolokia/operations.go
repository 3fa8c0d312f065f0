package jolokia

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker/bulk"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

const (
	javaString    = "java.lang.String"
	compositeData = "javax.management.openmbean.CompositeData"
	tabularData   = "javax.management.openmbean.TabularData"
)

var (
	nameParameter       = parameter{"name", javaString}
	clientIDParameter   = parameter{"clientId", javaString}
	subscriberParameter = parameter{"subscriberName", javaString}
	idParameter         = parameter{"messageId", javaString}
	selectorParameter   = parameter{"selector", javaString}
	toParameter         = parameter{"destinationName", javaString}
	limitParameter      = parameter{"maximumMessages", "int"}
)

func takes(parameters ...parameter) []parameter { return parameters }

// The names and signatures are those of ActiveMQ 5.17's BrokerViewMBean, QueueViewMBean and DurableSubscriptionViewMBean.
var (
	healthClass   = &class{name: "HealthView"}
	topicClass    = &class{name: "TopicView"}
	consumerClass = &class{name: "SubscriptionView"}

	brokerClass = &class{"BrokerView", []operation{
		{"addQueue", takes(nameParameter), "void", "Creates a queue.", create(model.Queue), false},
		{"addTopic", takes(nameParameter), "void", "Creates a topic.", create(model.Topic), false},
		{"removeQueue", takes(nameParameter), "void", "Removes a queue that has no consumer, with its messages.", remove(model.Queue), false},
		{"removeTopic", takes(nameParameter), "void", "Removes a topic that has no subscriber.", remove(model.Topic), false},
		{"destroyDurableSubscriber", takes(clientIDParameter, subscriberParameter), "void", "Removes an offline subscription, with its messages.", unsubscribe, false},
	}}

	durableClass = &class{"DurableSubscriptionView", []operation{
		{"destroy", nil, "void", "Removes this subscription with its messages, if it is offline.", unsubscribe, false},
	}}

	queueClass = &class{"QueueView", []operation{
		{"purge", nil, "void", "Deletes the messages that no consumer holds.", purge, false},
		{"removeMessage", takes(idParameter), "boolean", "Deletes one message.", onOne(bulk.Delete), false},
		{"removeMatchingMessages", takes(selectorParameter), "int", "Deletes the messages that match.", onMany(bulk.Delete), false},
		{"removeMatchingMessages", takes(selectorParameter, limitParameter), "int", "Deletes the first messages that match.", onMany(bulk.Delete), false},
		{"moveMessageTo", takes(idParameter, toParameter), "boolean", "Moves one message.", onOne(bulk.Move), false},
		{"moveMatchingMessagesTo", takes(selectorParameter, toParameter), "int", "Moves the messages that match.", onMany(bulk.Move), false},
		{"moveMatchingMessagesTo", takes(selectorParameter, toParameter, limitParameter), "int", "Moves the first messages that match.", onMany(bulk.Move), false},
		{"retryMessage", takes(idParameter), "boolean", "Moves one dead letter back to where it failed.", onOne(bulk.Replay), false},
		{"retryMessages", nil, "int", "Moves every dead letter back to where it failed.", onMany(bulk.Replay), false},
		{"pause", nil, "void", "Stops dispatch.", setPaused(true), false},
		{"resume", nil, "void", "Restarts dispatch.", setPaused(false), false},
		{"getMessage", takes(idParameter), compositeData, "Shows one message.", getMessage, true},
		{"browse", nil, "[L" + compositeData + ";", "Shows the first messages.", browse, true},
		{"browse", takes(selectorParameter), "[L" + compositeData + ";", "Shows the first messages that match.", browse, true},
		{"browseAsTable", nil, tabularData, "Shows the first messages, by id.", browseAsTable, true},
		{"browseAsTable", takes(selectorParameter), tabularData, "Shows the first messages that match, by id.", browseAsTable, true},
	}}
)

func create(kind model.DestinationKind) func(call) (any, error) {
	return func(c call) (any, error) {
		return nil, c.source.Create(model.Destination{Kind: kind, Name: c.arguments[nameParameter]})
	}
}

// remove succeeds for a destination that does not exist, as ActiveMQ's does.
func remove(kind model.DestinationKind) func(call) (any, error) {
	return func(c call) (any, error) {
		name := model.ParseDestination(model.RespellSTOMP(c.arguments[nameParameter]), kind)
		if name.Kind != kind {
			return nil, badRequest("%.200s is not of the kind that this operation removes", name)
		}
		if err := model.CheckSingle(name); err != nil {
			return nil, err
		}
		err := c.source.Change(func(o *operator.Operator, done func(error)) { o.Remove(name, done) })
		if errors.Is(err, model.ErrNotFound) {
			return nil, nil
		}
		return nil, err
	}
}

func unsubscribe(c call) (any, error) {
	if len(c.arguments) > 0 {
		c.clientID, c.subscription = c.arguments[clientIDParameter], c.arguments[subscriberParameter]
	}
	return nil, c.source.Change(func(o *operator.Operator, done func(error)) { o.Unsubscribe(c.clientID, c.subscription, done) })
}

func setPaused(paused bool) func(call) (any, error) {
	return func(c call) (any, error) {
		return nil, c.source.Change(func(o *operator.Operator, done func(error)) { o.SetPaused(c.destination.Name, paused, done) })
	}
}

func purge(c call) (any, error) {
	_, err := c.operate(bulk.Purge)
	return nil, err
}

func onMany(verb bulk.Verb) func(call) (any, error) {
	return func(c call) (any, error) { return c.operate(verb) }
}

func onOne(verb bulk.Verb) func(call) (any, error) {
	return func(c call) (any, error) {
		handled, err := c.operate(verb)
		if err == nil && handled == 0 && verb == bulk.Replay {
			err = thrown(jmsException, "Could not find message %.200q, or a consumer holds it", c.arguments[idParameter])
		}
		return handled > 0, err
	}
}

// filter picks every message if the selector is empty or null, as ActiveMQ does.
func (c call) filter() (f model.Filter, err error) {
	if id, ok := c.arguments[idParameter]; ok {
		f.IDs = map[string]bool{id: true}
	}
	if text := c.arguments[selectorParameter]; text != "" {
		if strings.TrimSpace(text) == "" {
			return f, thrown("javax.jms.InvalidSelectorException", `the selector is blank: pass "" or null if every message is meant`)
		}
		if f.Selector, err = selector.Parse(text); err != nil {
			return f, thrown("javax.jms.InvalidSelectorException", "the selector cannot be read: %v", err)
		}
	}
	return f, nil
}

// Polling starts fast, since most operations are over at once.
const firstPoll, slowestPoll = time.Millisecond, 100 * time.Millisecond

// operate carries out an order and waits for its end, since ActiveMQ's operations return only then.
func (c call) operate(verb bulk.Verb) (handled int64, err error) {
	order := bulk.Order{Verb: verb, Queue: c.destination.Name}
	if order.Filter, err = c.filter(); err != nil {
		return 0, err
	}
	limit, _ := strconv.ParseInt(c.arguments[limitParameter], 10, 32) // it is a number, or absent
	if order.Limit = max(limit, 0); order.Filter.IDs != nil {
		order.Limit = 1
	}
	status, err := c.source.Start(order, c.arguments[toParameter])
	if err != nil {
		return 0, err
	}
	for pause := firstPoll; !status.Finished; pause = min(2*pause, slowestPoll) {
		if status, err = c.statusAfter(pause, status); err != nil {
			// This must not become a redirect to a new leader, which would carry the order out a second time.
			return 0, &exception{http.StatusServiceUnavailable, illegalState, fmt.Sprintf(
				`lost sight of operation %d after %d messages (%v): it may still be running, so look at "keelmq operations"`, status.ID, status.Handled, err)}
		}
	}
	switch {
	case status.Err != nil:
		err = thrown(jmsException, "the operation stopped after %d messages: %v", status.Handled, status.Err)
	case status.Cancelled:
		err = thrown(jmsException, "the operation was cancelled after %d messages", status.Handled)
	case status.Skipped > 0:
		err = thrown(jmsException, "%d messages were retried, and %d stayed in the queue, such as %s", status.Handled, status.Skipped, status.SkipReason)
	}
	return status.Handled, err
}

// statusAfter returns the old status with an error.
func (c call) statusAfter(pause time.Duration, old bulk.Status) (bulk.Status, error) {
	select {
	case <-time.After(pause):
	case <-c.ctx.Done():
		return old, c.ctx.Err()
	}
	all, err := c.source.Operations()
	if err != nil {
		return old, err
	}
	i := slices.IndexFunc(all, func(s bulk.Status) bool { return s.ID == old.ID })
	if i < 0 {
		return old, errors.New("the broker no longer lists it")
	}
	return all[i], nil
}
