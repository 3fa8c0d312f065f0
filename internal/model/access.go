package model

// Action is what a user can be allowed to do with a destination.
type Action uint8

// The actions. Reading or writing creates a destination; removing one takes Admin.
const (
	Read Action = iota
	Write
	Admin
)

func (a Action) String() string { return [...]string{"read", "write to", "administer"}[a] }

// Access says who may do what. It is called for every send, under the broker's lock.
type Access interface {
	// Allows is given a queue or a topic, never a composite. If the name has
	// wildcards, the answer must hold for every name that it matches.
	Allows(user string, action Action, d Destination) bool
}

// ClientAccess is an Access whose rules may also depend on the client's id.
type ClientAccess interface {
	Access
	AllowsClient(user, clientID string, action Action, d Destination) bool
}
