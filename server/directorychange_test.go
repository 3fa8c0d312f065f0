//go:build interop

package server

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

func TestOpenConnectionsFollowTheDirectory(t *testing.T) {
	t.Parallel()
	slapd, settings := companySettings(t)
	slapd.AddUser("cat", "cat's secret")
	slapd.AddMember("shop", slapd.UserDN("cat"))
	slapd.AddGroup("all", slapd.UserDN("bob"))
	s := mustStart(t, configure(t, settings+"  cache: 1s\n"))
	bob, cat := dial(t, s).as("bob", "bob", "bob's secret"), dial(t, s).as("cat", "cat", "cat's secret")
	must(t, bob.subscribe("payroll", ""))

	slapd.RemoveMember("all", slapd.UserDN("bob"))
	slapd.Delete(slapd.UserDN("cat"))
	wantError(t, cat.awaitEnd(), "no longer has the user")
	for closed := false; !closed; {
		cmd, err := bob.decoder.Decode()
		must(t, err)
		control, ok := cmd.(*wire.ConsumerControl)
		closed = ok && control.Close
	}
	wantDenied(t, "a send after leaving the group", bob.send("payroll", ""))
	must(t, bob.send("shop.orders", ""))

	slapd.RemoveMember("shop", slapd.UserDN("bob"))
	wantError(t, bob.awaitEnd(), "none of the broker's groups")
}

func TestTheDirectoryIsALiveSetting(t *testing.T) {
	t.Parallel()
	slapd, settings := companySettings(t)
	without, _, _ := strings.Cut(settings, "ldap:")
	cfg := configure(t, without)
	s := mustStart(t, cfg)
	reload := func(text string) error {
		must(t, os.WriteFile(cfg.ConfigFile, []byte(text), 0o600))
		return s.Reload(soon(t))
	}
	wantError(t, reload(strings.Replace(settings, slapd.CAFile, slapd.CAFile+".gone", 1)), "ldap.ca")
	must(t, reload(settings))
	bob := dial(t, s).as("bob", "bob", "bob's secret")

	// Logins go on through changes of the section, each of which closes the directory that they are using.
	done, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(failed)
		for {
			select {
			case <-done:
				return
			default:
			}
			if _, err := s.authenticate(t.Context(), transport.Login{User: "bob", Password: "bob's secret"}); err != nil {
				failed <- err
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	for hours := range 5 {
		must(t, reload(settings+fmt.Sprintf("  cache: %dh\n", 5-hours)))
	}
	close(done)
	must(t, <-failed)
	must(t, bob.send("shop.orders", ""))

	dial(t, s).as("cached", "bob", "bob's secret")
	slapd.Stop()
	must(t, reload(settings+"  cache: 1h\ndestinations: [queue://shop.new]\n"))
	if status, body := getAs(t, s, "/api/v1/queues", "bob", "bob's secret"); status != http.StatusOK {
		t.Errorf("another change lost the cache: %s", body)
	}

	must(t, reload(without))
	wantError(t, bob.awaitEnd(), "the broker no longer has one")
}

func TestADirectorysOperatorCannotLockEveryoneOut(t *testing.T) {
	t.Parallel()
	_, file := companySettings(t)
	mayApply := strings.Replace(file, "  - name: shop\n", "  - name: shop\n    broker: [settings]\n", 1)
	mayApply = without("ann", mayApply) // only the directory's bob is left in that group
	s := mustStart(t, configure(t, mayApply))
	bob, err := s.authenticate(soon(t), transport.Login{User: "bob", Password: "bob's secret"})
	must(t, err)
	for _, next := range []string{without("ann", file), mayApply + "  cache: 1h\n"} {
		wantError(t, applyAs(t, s, bob, next), "nobody could change the settings")
	}
	must(t, applyAs(t, s, bob, mayApply+"destinations: a\n"))
}

func TestTheTrailNamesOnlyUsersWhoExist(t *testing.T) {
	t.Parallel()
	_, file := companySettings(t)
	s := mustStart(t, configure(t, file))
	for given, want := range map[string]string{"bob": "bob", "ann": "ann", "bob's secret": ""} {
		_, err := s.authenticate(soon(t), transport.Login{User: given, Password: "wrong"})
		if e := new(model.Actor).RefusedLogin(given, err); e.User != want || want == "" && strings.Contains(e.Detail, "secret") {
			t.Errorf("%s: got %+v", given, e)
		}
	}
}
