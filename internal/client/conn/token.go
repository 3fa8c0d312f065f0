package conn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/client/wait"
)

// password returns what this connection logs in with.
func (c *Conn) password(ctx context.Context) (string, error) {
	if c.Config.Token == nil {
		return c.Config.Password, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Endpoint.ConnectTimeout, wait.Limit("connectionTimeout", c.Endpoint.ConnectTimeout))
	defer cancel()
	token, err := c.Config.Token(ctx)
	if err != nil {
		// Only as text, since the function's error must not pass for one of the client's own.
		return "", fmt.Errorf("get a token: %s", err.Error())
	} else if token = strings.TrimSpace(token); token == "" {
		return "", errors.New("get a token: the function returned an empty one")
	}
	c.token.Store(&token)
	return token, nil
}

// isStaleToken reports whether KeelMQ has refused a login only because its token had expired. The source may still
// have the old token if its clock is behind the broker's, so that refusal must not end a client that has been running.
func (c *Conn) isStaleToken(err error) bool {
	return c.Config.Token != nil && errors.Is(err, ErrDenied) && strings.Contains(err.Error(), "the token expired")
}

// redact removes the password or the token from a broker's text.
func (c *Conn) redact(text string) string {
	if token := c.token.Load(); token != nil {
		text = strings.ReplaceAll(text, *token, "***")
	}
	return c.Config.Redact(text)
}
