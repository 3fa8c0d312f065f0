package model

// Retention says what a message has to do with its topic's retained message, which new subscribers get.
type Retention uint8

// The retentions. Their numbers are stored.
const (
	NotRetained Retention = iota
	// Retain makes the message its topic's retained message. With an empty body, it removes the retained message.
	Retain
	// Retained marks the copy that the topic keeps, and gives to a new subscriber.
	Retained
)

// AdoptRetention turns the property RetainProperty of a client's new message into its Retention. A topic's
// subscribers do not see the property, as on ActiveMQ. Otherwise an application that forwards the message would retain it again.
func (h *Header) AdoptRetention() {
	if !AsksToRetain(h) {
		return
	}
	if h.Retention = Retain; h.Destination.Kind == Topic {
		h.removeProperties(RetainProperty)
	}
}
