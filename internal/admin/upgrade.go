package admin

import (
	"net/http"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// upgrade switches the broker to the newest data format, and answers once the switch is committed.
func upgrade(w http.ResponseWriter, r *request) error {
	r.changes = false
	if err := do(r, (*operator.Operator).MayAdministerAll); err != nil {
		return err
	}
	overview, err := ask(r, (*operator.Operator).Overview)
	if err != nil {
		return err
	}
	r.changes = true
	switchFormat := func() error {
		_, err := await(r, func(c *broker.Broker, done func(struct{}, error)) { c.SwitchFormat(func() { done(struct{}{}, nil) }) })
		return err
	}
	if overview.Format == record.NewestFormat {
		err = switchFormat() // it only waits for the commit of an earlier request's switch
	} else {
		err = r.server.node.Upgrade(r.Context(), switchFormat)
	}
	if err != nil {
		return err
	}
	r.audit()
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// WithFormat fills in the data format for a leader that runs the first release, which reports none.
func WithFormat(b api.Broker) api.Broker {
	if b.DataFormat == 0 {
		b.DataFormat, b.NewestDataFormat = int(record.Format1), int(record.NewestFormat)
		b.WaitingProtections = broker.WaitingProtections(record.Format1)
	}
	return b
}
