package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// refusal is an error with its HTTP status.
type refusal struct {
	status int
	body   api.Error
}

func (e *refusal) Error() string { return e.body.Message }

// refuse returns an error that is answered with the given status and api.Error code.
func refuse(status int, code, format string, args ...any) error {
	return &refusal{status, api.Error{Code: code, Message: fmt.Sprintf(format, args...)}}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

func unavailable(format string, args ...any) error {
	return refuse(http.StatusServiceUnavailable, "unavailable", format, args...)
}

func outcomeUnknown(cause error) error {
	return refuse(http.StatusServiceUnavailable, "outcome_unknown", "the change may or may not have been made: %v", cause)
}

func refusalOf(err error) *refusal {
	if e, ok := errors.AsType[*refusal](err); ok {
		return e
	}
	status, code := http.StatusConflict, "conflict"
	switch model.CodeOf(err) {
	case model.Denied:
		status, code = http.StatusForbidden, "denied"
	case model.DestinationInvalid, model.MessageInvalid:
		status, code = http.StatusBadRequest, "invalid"
	case model.DestinationGone:
		status, code = http.StatusNotFound, "not_found"
	case model.LimitReached:
		status, code = http.StatusInsufficientStorage, "limit_reached"
	case model.NeedsUpgrade:
		code = "needs_upgrade"
	default:
		if errors.Is(err, model.ErrNotFound) {
			status, code = http.StatusNotFound, "not_found"
		}
	}
	return &refusal{status, api.Error{Code: code, Message: primitive.Escape(err.Error())}}
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	e := refusalOf(err)
	switch e.status {
	case http.StatusUnauthorized:
		challenge(w.Header(), r)
	case http.StatusTemporaryRedirect:
		w.Header().Set("Location", e.body.LeaderURL+r.URL.RequestURI())
	}
	writeJSON(w, e.status, e.body)
}

// writeJSON answers with v.
func writeJSON[T any](w http.ResponseWriter, status int, v T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if list, ok := any(v).(interface{ WriteJSON(io.Writer) error }); ok {
		_ = list.WriteJSON(w) // it fails only if the client has gone
		return
	}
	_ = json.NewEncoder(w).Encode(v) // likewise
}
