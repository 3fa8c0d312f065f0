// Package activemq makes the broker look like ActiveMQ where applications can tell: it publishes
// the advisories, answers the statistics and scheduler services, and words refusals as Java expects.
package activemq

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/dedup"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// SessionExpiry outlasts a device's holiday. ActiveMQ keeps an MQTT session for ever, and so lets a dead device fill the disk.
const SessionExpiry = 30 * 24 * time.Hour

// DefaultConfig behaves as a stock ActiveMQ does, within memoryBytes.
func DefaultConfig(memoryBytes int64) broker.Config {
	return broker.Config{
		BrokerName:    "localhost",
		Policy:        func(model.Destination) model.Policy { return model.DefaultPolicy() },
		VirtualTopics: []model.VirtualTopic{{Topics: "VirtualTopic.>", QueuePrefix: "Consumer.*."}},
		Location:      time.UTC,
		Logger:        slog.New(slog.DiscardHandler),
		MaxFrameBytes: 100 << 20,
		MemoryBytes:   memoryBytes,
		SessionExpiry: SessionExpiry,
		Extension: func(b *broker.Broker) broker.Extension {
			return &extension{broker: b, consumers: map[model.Destination]int{}}
		},
		Limits: broker.Limits{
			CacheBytes:   int(memory.Cache.Of(memoryBytes)),
			Unsettled:    int(memoryBytes / 400),
			Destinations: 100_000,
			Consumers:    100_000,
			Producers:    200_000,
			Transactions: 100_000,
			// Keys and sequence numbers cannot be refused, so a small broker must remember fewer of them.
			DedupKeys:      int(min(250_000, memoryBytes>>10)),
			DedupProducers: int(min(dedup.MaxProducers, memoryBytes>>13)),
		},
	}
}

// extension implements broker.Extension.
type extension struct {
	broker *broker.Broker
	// consumers counts the consumers that name each destination.
	consumers map[model.Destination]int
	// longLists counts the requests for statistics whose replies take several locked calls.
	longLists int
	// postponed is the advisories that wait for a later locked call.
	postponed []func()
}

// Text words a refusal as ActiveMQ does, for the refusals whose text applications and libraries look at.
func Text(err error) string {
	switch e := err.(type) { //nolint:errorlint // a wrapped refusal is part of another text
	case model.ClientIDInUseError:
		return fmt.Sprintf("Broker: %s - Client: %s already connected from %s", e.Broker, e.ClientID, e.Address)
	case model.SubscriptionInUseError:
		return fmt.Sprintf("Durable consumer is in use for client: %s and subscriptionName: %s", e.ClientID, e.Name)
	case model.NoSubscriptionError:
		return fmt.Sprintf("No durable subscription exists for clientID: %s and subscriptionName: %s", e.ClientID, e.Name)
	case model.NoTransactionError:
		return fmt.Sprintf("Transaction '%s' has not been started.", e.ID)
	}
	if code := model.CodeOf(err); code == model.AckStale || code == model.AckUnmatched {
		return "Unmatched acknowledge: " + err.Error()
	}
	return err.Error()
}

// JavaText is Text for an exception. Java's DestinationDoesNotExistException reads the destination from its text.
func JavaText(err error) string {
	if gone, ok := errors.AsType[model.DestinationGoneError](err); ok {
		return gone.Destination.String()
	}
	return Text(err)
}

func encodeMap(m primitive.Map) []byte {
	encoded, _ := primitive.AppendMap(nil, m) // short keys and flat values always encode
	return encoded
}

// senderOf returns who sent a request to a service. One that a transaction has held may have outlived its connection.
func (x *extension) senderOf(request *model.Message) model.Actor {
	if conn := x.broker.Conn(request.ID.Producer.Connection); conn != nil && (!conn.User.Checked() || conn.Info.User == request.UserID) {
		return conn.Info.Actor()
	}
	if x.broker.Rights.Access == nil { // nobody has checked the name
		return model.Actor{}
	}
	return model.Actor{User: request.UserID}
}
