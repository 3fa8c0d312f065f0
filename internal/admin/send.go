package admin

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

const (
	// maxSendBytes bounds one request that sends, and all of them together.
	maxSendBytes = 16 << 20
	// minSendBytes is the least that one request takes of that total.
	minSendBytes = 16 << 10
	// sendCopies is how often a body is in memory: as JSON, as a string and as the message's content.
	sendCopies    = 3
	maxTTLSeconds = 100 * 365 * 24 * 3600
)

func send(kind model.DestinationKind) func(*request) (api.Sent, error) {
	return func(r *request) (api.Sent, error) {
		limit, err := r.reserveForSend(sendCopies)
		if err != nil {
			return api.Sent{}, err
		}
		body, err := decodeBody[api.NewMessage](r, limit)
		if err != nil {
			return api.Sent{}, err
		}
		to, err := r.target(kind)
		if err != nil {
			return api.Sent{}, err
		}
		var replyTo clientName
		if body.ReplyTo != "" {
			if replyTo, err = parseName(model.MessageInvalid, body.ReplyTo, model.Queue); err != nil {
				return api.Sent{}, err
			}
		}
		m, err := newMessage(body)
		if err == nil {
			err = r.produce(m, to, replyTo)
		}
		if err != nil {
			return api.Sent{}, err
		}
		return api.Sent{ID: m.ID.String()}, nil
	}
}

// reserveForSend waits for the memory to hold some copies of the request's body, and returns the limit on that body.
func (r *request) reserveForSend(copies int64) (limit int64, err error) {
	limit = min(maxSendBytes, r.server.Shared.MaxFrameBytes)
	size := limit
	if r.ContentLength >= 0 {
		size = min(max(r.ContentLength, minSendBytes), limit)
	}
	if err = r.reserve(r.server.sending, size); err == nil && size > transport.LargeFrameBytes {
		err = r.reserveMemory(copies * size)
	}
	return limit, err
}

func newMessageID() model.MessageID {
	return model.MessageID{Producer: model.Handle{Connection: "ID:http-" + rand.Text(), Session: 1, Value: 1}, Sequence: 1}
}

// newMessage leaves the destination and the reply destination to produce.
func newMessage(in api.NewMessage) (*model.Message, error) {
	m := &model.Message{Header: model.Header{
		ID: newMessageID(), CorrelationID: in.CorrelationID, Type: in.Type, GroupID: in.Group,
		Timestamp: time.Now().UnixMilli(), Priority: 4, Persistent: in.Persistent == nil || *in.Persistent,
	}}
	if p := in.Priority; p != nil && (*p < 0 || *p > 9) {
		return nil, invalid("priority must be from 0 to 9")
	} else if p != nil {
		m.Priority = uint8(*p)
	}
	if in.TTLSeconds < 0 || in.TTLSeconds > maxTTLSeconds {
		return nil, invalid("ttlSeconds must be from 0 to %d", int64(maxTTLSeconds))
	} else if in.TTLSeconds > 0 {
		m.Expiration = m.Timestamp + int64(in.TTLSeconds*1000)
	}
	var err error
	switch in.BodyEncoding {
	case "", textEncoding:
		var body openwire.Body
		body, err = openwire.TextBody(in.Body)
		m.Body, m.Content = model.TextBody, body.Content
	case base64Encoding:
		m.Body = model.BytesBody
		m.Content, err = base64.StdEncoding.DecodeString(in.Body)
	default:
		err = errors.New("bodyEncoding must be text or base64")
	}
	if err != nil {
		return nil, invalid("the body cannot be read: %v", err)
	}
	m.Properties, err = encodeProperties(in.Properties)
	return m, err
}

func encodeProperties(in map[string]json.RawMessage) ([]byte, error) {
	if len(in) == 0 {
		return nil, nil
	}
	properties := primitive.Map{}
	for _, name := range slices.Sorted(maps.Keys(in)) {
		value, ok := propertyOf(in[name])
		if !ok {
			return nil, invalid("property %.100q must be a string, a boolean, or a number that a Java long or double can hold", name)
		}
		properties[name] = value
	}
	encoded, err := primitive.AppendMapForJava(nil, properties)
	if err != nil {
		return nil, invalid("the properties cannot be sent: %v", err)
	}
	return encoded, nil
}

func propertyOf(raw json.RawMessage) (primitive.Value, bool) {
	switch text := string(raw); {
	case text == "true" || text == "false":
		return primitive.Bool(text == "true"), true
	case strings.HasPrefix(text, `"`):
		err := json.Unmarshal(raw, &text)
		return primitive.String(text), err == nil
	case strings.ContainsAny(text, ".eE"):
		f, err := strconv.ParseFloat(text, 64)
		return primitive.Double(f), err == nil
	default:
		n, err := strconv.ParseInt(text, 10, 64)
		return primitive.Long(n), err == nil
	}
}

// noOutput is the session.Output of a session that only sends.
type noOutput struct{}

func (noOutput) Deliver(model.Delivery) bool { return true }
func (noOutput) Resume()                     {}
func (noOutput) Evict(error)                 {}

// produce sends as any client does, so that the same rights and limits hold.
func (r *request) produce(m *model.Message, to, replyTo clientName) error {
	if err := r.findTerm(); err != nil {
		return err
	}
	if err := r.term.AwaitRoom(r.Context()); err != nil {
		return unavailable("the message was not sent, since the broker's disk is behind: %v", err)
	}
	handle := m.ID.Producer
	var conn *session.Session // guarded by the broker's lock
	// Drop the session when the request ends, for whatever reason. If the send is still waiting for room, it then fails.
	term := r.term
	context.AfterFunc(r.Context(), func() {
		term.Call(func(*broker.Broker) {
			if conn != nil {
				conn.Drop()
			}
		})
	})
	_, err := await(r, func(c *broker.Broker, done func(struct{}, error)) {
		var err error
		var producer *session.Sender
		conn, err = session.Open(c, model.ConnInfo{ID: handle.Connection, ClientID: handle.Connection, User: r.User, Login: &r.Principal, Address: r.RemoteAddr, Protocol: "http"}, noOutput{})
		if err == nil {
			producer, err = conn.OpenSenderWithoutResends()
		}
		if err != nil {
			done(struct{}{}, err)
			return
		}
		m.Destination, m.ReplyTo = to.resolve(c), replyTo.resolve(c)
		producer.Send(m, nil, session.Awaited, func(err error) { done(struct{}{}, err) })
	})
	return err
}
