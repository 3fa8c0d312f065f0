package model

import "strings"

// DestinationKind tells queues from topics. Zero means no destination.
type DestinationKind uint8

// The kinds of destination. Their numbers are stored.
const (
	Queue DestinationKind = iota + 1
	Topic
	TempQueue
	TempTopic
)

// Destination is a name that clients send to or consume from.
type Destination struct {
	Kind DestinationKind
	Name string
}

// IsZero reports whether there is no destination.
func (d Destination) IsZero() bool { return d.Kind == 0 }

// IsQueue reports whether each message goes to a single consumer.
func (d Destination) IsQueue() bool { return d.Kind == Queue || d.Kind == TempQueue }

// IsTemporary reports whether the destination ends with its connection.
func (d Destination) IsTemporary() bool { return d.Kind == TempQueue || d.Kind == TempTopic }

// Prefix is what precedes a name of this kind in text, such as "queue://".
func (k DestinationKind) Prefix() string {
	switch k {
	case Queue:
		return "queue://"
	case Topic:
		return "topic://"
	case TempQueue:
		return "temp-queue://"
	case TempTopic:
		return "temp-topic://"
	}
	return ""
}

// String does not repeat the prefix of a composite whose first member has it already.
func (d Destination) String() string {
	if strings.HasPrefix(d.Name, d.Kind.Prefix()) && strings.Contains(d.Name, ",") {
		return d.Name
	}
	return d.Kind.Prefix() + d.Name
}
