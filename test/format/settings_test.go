package format_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/admin/api"
)

// applied is a version of the live settings, which declares a queue.
func applied(c *client) steps {
	return steps{
		write: func() {
			now := get[api.Settings](c.t, c.broker, "/settings?hashes=true")
			var sections map[string][]json.RawMessage
			must(c.t, json.Unmarshal(now.Settings, &sections))
			sections["destinations"] = append(sections["destinations"], fmt.Appendf(nil, "%q", c.name))
			settings, err := json.Marshal(sections)
			must(c.t, err)
			body, err := json.Marshal(api.NewSettings{BaseVersion: &now.Version, Settings: settings, Comment: c.name})
			must(c.t, err)
			if status, answer := requestWith(c.t, c.broker, http.MethodPost, "/settings", string(body)); status != http.StatusOK {
				c.t.Fatalf("got %d, %s", status, answer)
			}
		},
		find: func() {
			history := get[api.List[api.SettingsVersion]](c.t, c.broker, "/settings/history").Items
			i := slices.IndexFunc(history, func(v api.SettingsVersion) bool { return v.Comment == c.name })
			if i < 0 || history[i].User != user || history[i].Time.IsZero() {
				c.t.Fatalf("the history is %+v", history)
			}
			for _, query := range []string{"", fmt.Sprint("?version=", history[i].Version)} {
				if got := get[api.Settings](c.t, c.broker, "/settings"+query); !strings.Contains(string(got.Settings), c.name) {
					c.t.Errorf("version %d has %s", got.Version, got.Settings)
				}
			}
		},
	}
}
