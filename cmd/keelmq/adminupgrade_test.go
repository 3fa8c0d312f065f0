//go:build unix

package main

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/admin/api"
)

func metricsOf(t *testing.T, address string) string {
	response, err := http.Get("http://" + address + "/metrics")
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return string(text)
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%.3000s", want, got)
		}
	}
}

func TestUpgradeSwitchesReleasedDataForAnAdministratorOfEverything(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("../../test/format/testdata/v1.0.0.zip")
	must(t, err)
	defer archive.Close()
	released, err := fs.Sub(archive, "data")
	must(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	o := &operator{T: t, dir: t.TempDir()}
	must(t, os.CopyFS(filepath.Join(o.dir, "keelmq-data"), released))
	must(t, os.WriteFile(filepath.Join(o.dir, "keelmq.yaml"), fmt.Appendf(nil, `
users:
  - {name: root, password-hash: %q, groups: [queues, topics]}
  - {name: ann, password-hash: %[1]q, groups: [queues]}
groups:
  - {name: queues, admin: ["queue://>"]}
  - {name: topics, admin: ["topic://>"]}
`, hash), 0o600))
	o.start()
	address := o.http

	o.http = "ann:secret@" + address
	o.wantFailure("topic://>", "upgrade", "--yes")
	o.http = "root:secret@" + address
	o.wantFailure("add --yes", "upgrade")
	o.want(`Format +data format 1; run "keelmq upgrade".*\nWaiting +after the switch, a durable subscription`, "status")
	wantText(t, metricsOf(t, o.http), "keelmq_data_format 1\n")

	o.want(`^Switched to data format 2\.\n$`, "upgrade", "--yes")
	o.broker.kill()
	o.start()
	o.http = "root:secret@" + o.http
	o.want(`^The data already has format 2\.\n$`, "upgrade")
	o.want(`"dataFormat":2`, "upgrade", "--yes", "--json")
	if b := jsonFrom[brokerStatus](o, "status").Broker; b.DataFormat != 2 || b.WaitingProtections != nil {
		t.Errorf("after the switch the status is %+v", b)
	}
	wantText(t, metricsOf(t, o.http), "keelmq_data_format 2\n", "keelmq_waiting_protections 0\n")
}

func TestNodesWithOtherSettingsSaySoUntilTheyAgree(t *testing.T) {
	s := newSite(t)
	s.settings = map[rune]map[string]string{'a': {"http": "127.0.0.1:0"}, 'b': {"http": "127.0.0.1:0", "max-frame-size": "1MiB"}}
	s.start("ab", "ab")
	s.awaitVoters("ab")
	const difference = " differs from node "
	out, err := s.ask('a', "status")
	s.must(err)
	wantText(t, out, difference, " in max-frame-size: give every node the same settings")
	out, err = runCommand(t.Context(), "status", "--http", s.running['a'].HTTPAddr())
	s.must(err)
	wantText(t, out, difference, " in max-frame-size")
	wantText(t, metricsOf(t, s.running['a'].HTTPAddr()), `keelmq_member_setting_differs{member="b",setting="max-frame-size"} 1`)

	s.stop("b")
	delete(s.settings, 'b')
	s.start("b", "ab")
	s.awaitStatus('a', "no difference", func(status api.Cluster, err error) bool {
		agrees := func(m api.Member) bool { return m.Connected && m.DifferingSettings == nil }
		return err == nil && agrees(status.Members[0]) && agrees(status.Members[1])
	})
}

// scriptedBroker answers the given routes, and refuses the others as the first release does.
func scriptedBroker(t *testing.T, broker, cluster string) *operator {
	answers := map[string]string{"/api/v1/node": `{"health": {"status": "ok"}}`, "/api/v1/broker": broker, "/api/v1/cluster": cluster}
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := answers[r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
			answer = `{"code": "not_found", "message": "there is no such route: see /api/v1/openapi.yaml, and write a slash in a name as %2F"}`
		}
		fmt.Fprint(w, answer)
	}))
	t.Cleanup(s.Close)
	return &operator{T: t, http: s.URL}
}

func TestACommandThatAnOlderBrokerLacksSaysSo(t *testing.T) {
	o := scriptedBroker(t, `{}`, `{}`)
	o.wantFailure("an older KeelMQ", "departures")
	o.wantFailure("an older KeelMQ", "transactions", "forget", "1:aa:bb", "--yes")
	o.wantFailure("an older KeelMQ", "upgrade", "--yes")
}

func TestStatusSuggestsTheSwitchOnlyWhenEveryMemberIsReady(t *testing.T) {
	const format1 = `{"dataFormat": 1, "newestDataFormat": 2}`
	cluster := func(others string) string {
		return `{"clustered": true, "leader": "a", "members": [{"name": "a", "connected": true, "readsDataFormat": 2}, ` + others + `]}`
	}
	ready := cluster(`{"name": "b", "connected": true, "readsDataFormat": 2}`)
	scriptedBroker(t, format1, ready).want(`format 1; run "keelmq upgrade"`, "status")
	scriptedBroker(t, format1, cluster(`{"name": "b", "connected": true, "readsDataFormat": 1}, {"name": "c"}`)).
		want(`format 1; the switch to format 2 must wait: node "b" runs an older release, node "c" is not connected\n`, "status")
	const waiting = ` runs an older release\nWaiting +after the switch, a durable subscription`
	scriptedBroker(t, `{}`, `{"clustered": true, "leader": "a", "members": [{"name": "a", "connected": true}, {"name": "b", "connected": true}]}`).
		want(`format 1; .* must wait: node "a"`+waiting, "status")
	scriptedBroker(t, `{}`, `{}`).want(`format 1; .* must wait: the broker`+waiting, "status")
}
