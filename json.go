package keelmq

import (
	"context"
	"encoding/json"
	"fmt"
)

// JSON returns a text message whose body is what [json.Marshal] makes of v.
func JSON(v any) (*Message, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("keelmq: %w", err)
	}
	return &Message{Kind: KindText, Body: body, Priority: defaultPriority, hasPriority: true}, nil
}

// DecodeJSON decodes the body of a text or bytes message.
func DecodeJSON[T any](m *Message) (T, error) {
	var v T
	if m.Kind != KindText && m.Kind != KindBytes {
		return v, fmt.Errorf("keelmq: a message of kind %v holds no JSON", m.Kind)
	}
	if err := json.Unmarshal(m.Body, &v); err != nil {
		return v, fmt.Errorf("keelmq: the body is not the JSON of a %T: %w", v, err)
	}
	return v, nil
}

// HandleJSON returns a handler that decodes each body and calls handle. It rejects a message that
// does not decode, since no retry would help.
func HandleJSON[T any](handle func(ctx context.Context, v T, m *Message) error) Handler {
	return func(ctx context.Context, m *Message) error {
		v, err := DecodeJSON[T](m)
		if err != nil {
			return Reject(err)
		}
		return handle(ctx, v, m)
	}
}
