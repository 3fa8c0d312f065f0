package memory

// Account counts what a protocol keeps for one connection. Closing the account gives all of that back, so the
// protocol need not take its state apart when the connection ends. A closed account ignores changes.
type Account struct {
	budget                    *Budget
	stateBytes, deliveryBytes int
	closed                    bool
}

// NewAccount returns a value that must not be copied once it is in use.
func (b *Budget) NewAccount() Account { return Account{budget: b} }

// Reserve is Add for a newcomer that can be refused.
func (a *Account) Reserve(bytes int) error {
	err := a.budget.Pool.Check(Connections, bytes)
	if err == nil {
		a.Add(bytes)
	}
	return err
}

// Add counts more of the connection's own state, or less if bytes is negative.
func (a *Account) Add(bytes int) {
	if !a.closed {
		a.stateBytes += bytes
		a.budget.Pool.Add(Connections, bytes)
	}
}

// AddForDelivery is Add for what the protocol keeps about an unsettled message.
func (a *Account) AddForDelivery(bytes int) {
	if !a.closed {
		a.deliveryBytes += bytes
		a.budget.Unsettled.protocolBytes += bytes
	}
}

func (a *Account) Close() {
	a.Add(-a.stateBytes)
	a.AddForDelivery(-a.deliveryBytes)
	a.closed = true
}
