package format_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/server"
)

// audited is two entries of the audit trail.
func audited(c *client) steps {
	path := api.Path("queues", c.name)
	return steps{
		write: func() {
			c.send(c.message(c.queue(""), "doomed"))
			c.order(http.MethodDelete, path, http.StatusNoContent)
			c.order(http.MethodPut, path, http.StatusNoContent)
		},
		find: func() {
			got := get[api.AuditPage](c.t, c.broker, "/audit?action=remove&target="+c.name).Items
			if len(got) != 1 || got[0].User != user || got[0].UserSource != "local" || got[0].Via != "http" || got[0].Outcome != "done" ||
				got[0].Target != "queue://"+c.name || got[0].Detail != "with 1 message" || !strings.HasPrefix(got[0].Address, "127.0.0.1:") || got[0].Time.Year() < 2025 {
				c.t.Errorf("the trail has %+v", got)
			}
		},
	}
}

func TestTheSwitchStoresTheTrailOfFormat1(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(firstFixture(t), dataName)
	withBroker(t, dir, func(broker *server.Server) {
		c := connect(t, broker, "early")
		audited(c).write()
		if audited(c).find(); get[api.AuditPage](t, broker, "/audit").Stored {
			t.Error("format 1 claims to store the trail")
		}
		c.order(http.MethodPost, "/upgrade", http.StatusNoContent)
	})
	withBroker(t, dir, func(broker *server.Server) {
		audited(connect(t, broker, "early")).find()
		if page := get[api.AuditPage](t, broker, "/audit?action=upgrade"); !page.Stored || len(page.Items) != 1 || page.Items[0].User != user {
			t.Errorf("got %+v", page)
		}
	})
}
