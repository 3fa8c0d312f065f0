package api

// Rights is the user's rights in outline. A list of actions has some of monitor, browse, read, write and admin,
// including those that another implies.
type Rights struct {
	// Broker is the user's powers over the whole broker.
	Broker []string `json:"broker"`
	// EveryQueue is what the user may do with all queues, and SomeQueue with at least one.
	EveryQueue []string `json:"everyQueue"`
	EveryTopic []string `json:"everyTopic"`
	SomeQueue  []string `json:"someQueue"`
	SomeTopic  []string `json:"someTopic"`
}
