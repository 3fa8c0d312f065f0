package api

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// CheckSpelling refuses a name that was typed with a prefix, if the broker lists a destination under the whole of what was typed.
// The kind is "queue" or "topic", and meant is the name without its prefix.
func (c *Client) CheckSpelling(ctx context.Context, kind, typed, meant string) error {
	listed, err := Get[struct{ Items []Destination }](ctx, c, Path(kind+"s"), map[string]string{"match": typed})
	if refusal, ok := errors.AsType[*Error](err); ok && (refusal.Code == "denied" || refusal.Code == "invalid" || strings.Contains(refusal.Message, " may not ")) {
		return nil // nothing is listed for this user, or under such a name
	}
	if err == nil && len(listed.Items) > 0 {
		return fmt.Errorf("%[2]s is the name of one %[1]s, and a spelling of another: write %[1]s://%[2]s for the first, or another spelling of %[3]s for the second", kind, typed, meant)
	}
	return err
}
