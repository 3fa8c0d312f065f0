package admin

import (
	"cmp"
	"encoding/base64"
	"math"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker/device"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

func listSessions(r *request) (api.SessionPage, error) {
	from, err := base64.RawURLEncoding.DecodeString(r.parameter("cursor"))
	if err != nil {
		return api.SessionPage{}, invalid(`the cursor is not one that a page gave as "next"`)
	}
	state := r.parameter("state")
	query := inspect.SessionQuery{Prefix: r.parameter("prefix"), From: string(from), OnlyConnected: state == "connected", OnlyAway: state == "offline"}
	if state != "" && !query.OnlyConnected && !query.OnlyAway {
		return api.SessionPage{}, invalid("state must be connected or offline")
	}
	minDepth, depthErr := r.number("minDepth", 0, 0, math.MaxInt32)
	limit, limitErr := r.number("limit", defaultPageSize, 1, maxPageSize)
	if err := cmp.Or(depthErr, limitErr, r.beginReading()); err != nil {
		return api.SessionPage{}, err
	}
	query.MinDepth = int64(minDepth)
	page, err := ask(r, func(o *operator.Operator, done func(inspect.SessionPage, error)) { o.Sessions(query, limit, done) })
	result := api.SessionPage{Items: []api.Session{}, Next: base64.RawURLEncoding.EncodeToString([]byte(page.Next))}
	for i := range page.Sessions {
		result.Items = append(result.Items, sessionOf(&page.Sessions[i]))
	}
	return result, err
}

func sessionOf(s *device.Status) api.Session {
	session := api.Session{
		ClientID: primitive.Escape(s.ClientID), User: s.User, Connected: s.Connection != "", ConnectionID: s.Connection, Address: s.Address,
		Persistent: s.Stored, ExpirySeconds: seconds(s.Expiry), OfflineSeconds: seconds(s.Offline), Filters: []api.SessionFilter{}, FilterCount: s.FilterCount,
		Depth: s.Depth, Bytes: s.Bytes, InFlight: s.InFlight, Unreleased: s.Unreleased, Discarded: s.Discarded, HasWill: s.HasWill,
	}
	for _, f := range s.Filters {
		session.Filters = append(session.Filters, api.SessionFilter{
			Filter: cmp.Or(f.Share, model.MQTTFilterText(f.Topic)), QoS: int(f.QoS), NoLocal: f.NoLocal, RetainAsPublished: f.RetainAsPublished, SubscriptionID: int(f.ID),
		})
	}
	return session
}

func getSession(r *request) (api.Session, error) {
	s, err := ask(r, func(o *operator.Operator, done func(device.Status, error)) { o.Session(r.PathValue("clientId"), done) })
	return sessionOf(&s), err
}

func explainSession(r *request) (api.Explanation, error) {
	return explanationOf(ask(r, func(o *operator.Operator, done func(inspect.Explanation, error)) {
		o.ExplainSession(r.PathValue("clientId"), done)
	}))
}

func removeSession(r *request, o *operator.Operator, done func(error)) {
	o.RemoveSession(r.PathValue("clientId"), done)
}
