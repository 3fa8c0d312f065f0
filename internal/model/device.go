package model

import "time"

// DeviceSpec is what an MQTT client asks for when it connects.
type DeviceSpec struct {
	// CleanStart ends any session that the client id has, and starts a new one.
	CleanStart bool
	// Expiry is how long the session outlives the connection, or DefaultSessionExpiry.
	Expiry time.Duration
	// KeepAlive decides how long a new leader waits for the client before it publishes the will.
	KeepAlive time.Duration
	// ReceiveMaximum is how many deliveries of QoS 1 and 2 the client takes at once, or zero if it does not say.
	ReceiveMaximum int
	// ResendsRefused is set for MQTT 3, whose clients learn of a refusal only by losing the connection, and then publish again.
	// Once a publish has waited for room in vain, the later ones are refused too, since they would overtake its resend.
	ResendsRefused bool
	// Will may be nil.
	Will      *Message
	WillDelay time.Duration
}

// DefaultSessionExpiry stands for the broker's setting. A client of MQTT 3 cannot name an expiry.
const DefaultSessionExpiry = -time.Second

// DeviceSessions is the name under which the consumers of MQTT sessions are listed, and their departures are counted.
// A name for each filter would give every device a series of its own in the metrics.
var DeviceSessions = Destination{Kind: Topic, Name: "KeelMQ.MQTT.Sessions"}

// DeviceFilter is one subscription of an MQTT session.
type DeviceFilter struct {
	// Topic is a name or a pattern, from MQTTFilter.
	Topic Destination
	// Share is the whole "$share/group/filter" of a shared subscription, and otherwise empty.
	Share string
	// ID is the subscription identifier, or zero.
	ID                         uint32
	QoS                        QoS
	NoLocal, RetainAsPublished bool
	// RetainHandling is one of the constants below. It is not stored.
	RetainHandling uint8
}

// These say when a subscription is given the retained messages. Their numbers are MQTT's.
const (
	RetainedAlways = iota
	RetainedIfNew
	RetainedNever
)

// MQTTDelivery is what a PUBLISH needs besides its message. Several deliveries may share one.
type MQTTDelivery struct {
	// PacketID is zero at QoS 0.
	PacketID          uint16
	QoS               QoS
	Duplicate, Retain bool
	SubscriptionIDs   []uint32
}
