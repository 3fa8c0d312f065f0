package model

// Sharing says how many consumers a subscription may have, and when it ends.
type Sharing uint8

// The kinds of subscription. Their numbers are stored.
const (
	// Unshared is a durable subscription with at most one consumer.
	Unshared Sharing = iota
	// SharedDurable lasts until it is unsubscribed.
	SharedDurable
	// SharedGroup is MQTT's shared subscription. It is stored, and ends when it has neither a consumer nor a persistent session.
	SharedGroup
	// SharedVolatile is not stored, and ends with its last consumer.
	SharedVolatile
)

// GlobalClientID stands in for the client id of a shared subscription that every client may join.
const GlobalClientID = "@global"

// String is the name that operators see.
func (s Sharing) String() string {
	return [...]string{Unshared: "durable", SharedDurable: "shared-durable", SharedGroup: "mqtt-shared", SharedVolatile: "shared-volatile"}[s]
}

// Noun names a subscription of this kind in a sentence.
func (s Sharing) Noun() string {
	if s == Unshared {
		return "durable subscription"
	}
	return "shared subscription"
}

// SubscriberID returns the client id under which a connection's subscription is kept.
func (spec *ConsumerSpec) SubscriberID(conn *ConnInfo) string {
	if spec.Sharing == SharedGroup || spec.Global && spec.Sharing != Unshared {
		return GlobalClientID
	}
	return conn.ClientID
}
