package admin

import (
	"net/http"
	"strings"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

func createSubscription(w http.ResponseWriter, r *request) error {
	r.limitLongOrders()
	body, err := decodeBody[api.NewSubscription](r, maxOrderBytes)
	if err != nil {
		return err
	}
	if strings.Trim(body.Topic, ", ") == "" {
		return invalid(`a subscription needs a "topic"`)
	}
	topic, err := parseName(model.DestinationInvalid, body.Topic, model.Topic)
	if err != nil {
		return err
	}
	spec := operator.Subscription{ClientID: r.PathValue("clientId"), Name: r.PathValue("name"), NoLocal: body.NoLocal, Owner: body.User, Shared: body.Shared}
	if spec.Selector, err = selector.ParseEitherWay(body.Selector); err != nil {
		return invalid("the selector cannot be read: %v", err)
	}
	_, err = await(r, func(b *broker.Broker, done func(struct{}, error)) {
		spec.Topic = topic.resolve(b)
		r.operator(b).Subscribe(spec, func(err error) { done(struct{}{}, err) })
	})
	if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
