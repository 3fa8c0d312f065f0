package api

// Session is the session of an MQTT client.
type Session struct {
	ClientID string `json:"clientId"`
	// User owns the session.
	User      string `json:"user,omitempty"`
	Connected bool   `json:"connected"`
	// ConnectionID and Address are absent while the client is away.
	ConnectionID string `json:"connectionId,omitempty"`
	Address      string `json:"address,omitempty"`
	// Persistent is true if the session is stored.
	Persistent bool `json:"persistent"`
	// ExpirySeconds is how long the session outlives a connection, and OfflineSeconds how much of that has passed.
	ExpirySeconds  float64 `json:"expirySeconds"`
	OfflineSeconds float64 `json:"offlineSeconds"`
	// Filters has only the first 10 of FilterCount in a page.
	Filters     []SessionFilter `json:"filters"`
	FilterCount int             `json:"filterCount"`
	// Depth is the messages that wait. In a persistent session it includes those in flight.
	Depth int64 `json:"depth"`
	Bytes int64 `json:"bytes"`
	// InFlight counts the deliveries that the client has not finished, and Unreleased its publishes of QoS 2 that await their PUBREL.
	InFlight   int `json:"inFlight"`
	Unreleased int `json:"unreleased"`
	// Discarded counts the messages that did not fit the session or its client.
	Discarded uint64 `json:"discarded"`
	HasWill   bool   `json:"hasWill"`
}

// SessionFilter is a subscription of an MQTT session.
type SessionFilter struct {
	// Filter is spelt as in MQTT.
	Filter            string `json:"filter"`
	QoS               int    `json:"qos"`
	NoLocal           bool   `json:"noLocal,omitempty"`
	RetainAsPublished bool   `json:"retainAsPublished,omitempty"`
	SubscriptionID    int    `json:"subscriptionId,omitempty"`
}

// SessionPage is some MQTT sessions, in the order of their client ids.
type SessionPage struct {
	Items []Session `json:"items"`
	// Next is the cursor of the next page. It is absent after the last.
	Next string `json:"next,omitempty"`
}
