package jolokia

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
)

const (
	// maxBrowsed is the default of ActiveMQ's maxBrowsePageSize.
	maxBrowsed = 400
	// maxBrowsedBytes ends a browse early, and maxShownBytes cuts one body.
	maxBrowsedBytes = 4 << 20
	maxShownBytes   = 1 << 20
	previewBytes    = 255
)

// shownMessage is a message as Jolokia writes ActiveMQ's CompositeData.
type shownMessage struct {
	JMSMessageID, JMSDestination, JMSDeliveryMode, JMSTimestamp, BrokerPath, PropertiesText string
	JMSCorrelationID, JMSReplyTo, JMSType, JMSXGroupID, JMSXUserID, OriginalDestination     *string

	JMSExpiration  int64
	JMSPriority    uint8
	JMSRedelivered bool
	JMSXGroupSeq   int32

	StringProperties, BooleanProperties, ByteProperties, ShortProperties map[string]json.RawMessage
	IntProperties, LongProperties, FloatProperties, DoubleProperties     map[string]json.RawMessage

	Text        *string `json:",omitempty"`
	ContentMap  *string `json:",omitempty"`
	URL         string  `json:"Url,omitempty"`
	BodyLength  *int    `json:",omitempty"`
	BodyPreview []int8  `json:",omitzero"`
	// BodyTruncated and BodyError are KeelMQ's own.
	BodyTruncated bool   `json:",omitempty"`
	BodyError     string `json:",omitempty"`
}

// encodedMessage is a shownMessage in JSON, which takes up to six bytes for one of a body.
type encodedMessage struct {
	json.RawMessage
	id string
}

func (c call) messages(limit int) ([]encodedMessage, error) {
	filter, err := c.filter()
	if err == nil {
		err = c.source.AwaitRoom()
	}
	if err != nil {
		return nil, err
	}
	shown, bytes := []encodedMessage{}, 0
	var encodeErr error
	err = c.source.Browse(c.destination.Name, filter, limit, func(m inspect.StoredMessage) bool {
		s := show(m)
		s.setBody(m.Message)
		e := encodedMessage{id: s.JMSMessageID}
		e.RawMessage, encodeErr = json.Marshal(s)
		shown, bytes = append(shown, e), bytes+len(e.RawMessage)
		return encodeErr == nil && bytes < maxBrowsedBytes
	})
	return shown, cmp.Or(err, encodeErr)
}

func browse(c call) (any, error) { return c.messages(maxBrowsed) }

func browseAsTable(c call) (any, error) {
	shown, err := c.messages(maxBrowsed)
	byID := map[string]encodedMessage{}
	for _, m := range shown {
		byID[m.id] = m
	}
	return byID, err
}

func getMessage(c call) (any, error) {
	shown, err := c.messages(1)
	if len(shown) == 0 {
		return nil, err
	}
	return shown[0], err
}

func show(m inspect.StoredMessage) shownMessage {
	s := shownMessage{
		JMSMessageID: m.ID.String(), JMSDestination: m.Destination.String(), JMSDeliveryMode: "NON-PERSISTENT", BrokerPath: "null",
		JMSTimestamp: time.UnixMilli(m.Timestamp).UTC().Format(time.RFC3339), JMSExpiration: m.Expiration, JMSPriority: m.Priority,
		JMSCorrelationID: orNull(m.CorrelationID), JMSReplyTo: orNull(m.ReplyTo.String()), JMSType: orNull(m.Type), JMSRedelivered: m.Redelivered > 0,
		JMSXGroupID: orNull(m.GroupID), JMSXGroupSeq: m.GroupSequence, JMSXUserID: orNull(m.UserID), OriginalDestination: orNull(m.OriginalDestination.String()),
	}
	if m.Persistent {
		s.JMSDeliveryMode = "PERSISTENT"
	}
	properties, _ := primitive.DecodeMap(m.Properties) // validated on arrival
	s.PropertiesText = mapText(properties)
	for kind, table := range map[primitive.Kind]*map[string]json.RawMessage{
		primitive.KindString: &s.StringProperties, primitive.KindBool: &s.BooleanProperties, primitive.KindByte: &s.ByteProperties,
		primitive.KindShort: &s.ShortProperties, primitive.KindInt: &s.IntProperties, primitive.KindLong: &s.LongProperties,
		primitive.KindFloat: &s.FloatProperties, primitive.KindDouble: &s.DoubleProperties,
	} {
		*table = map[string]json.RawMessage{}
		for name, value := range properties {
			if value.Kind() == kind {
				(*table)[name] = scalar(value)
			}
		}
	}
	return s
}

// scalar writes as a string what JSON has no number for.
func scalar(v primitive.Value) json.RawMessage {
	text, _ := v.JavaText()
	if f := v.Float64(); v.Kind() != primitive.KindString && !math.IsNaN(f) && !math.IsInf(f, 0) {
		return json.RawMessage(text)
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// mapText is what Java's Map.toString gives, with the type's name for a value that has no text.
func mapText(m primitive.Map) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		text, ok := m[name].JavaText()
		if !ok {
			text = m[name].Kind().String()
		}
		entries = append(entries, name+"="+text)
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

func (s *shownMessage) setBody(m *model.Message) {
	if m.External != nil {
		s.URL = m.External.URL
		return
	}
	m = convert.ToJMS(m)
	// The two packages number the kinds of body alike.
	value, err := openwire.Body{Type: openwire.BodyType(m.Body), Compressed: m.Compressed, Content: m.Content}.Value(maxShownBytes)
	var text string
	switch {
	case err != nil:
		s.BodyTruncated, s.BodyError = true, err.Error()
	case m.Body == model.TextBody:
		text, s.Text = value.Text(), &text
	case m.Body == model.MapBody:
		text, s.ContentMap = mapText(value.Map()), &text
	case m.Body == model.BytesBody:
		data := value.Bytes()
		s.BodyLength, s.BodyPreview = new(len(data)), make([]int8, min(len(data), previewBytes))
		for i := range s.BodyPreview {
			s.BodyPreview[i] = int8(data[i])
		}
	}
	if len(text) > maxShownBytes {
		text, s.BodyTruncated = strings.ToValidUTF8(text[:maxShownBytes], ""), true
	}
}
