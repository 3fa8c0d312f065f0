//go:build interop

package server

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testoidc"
)

// signInToConsole returns a function that gives the status of a GET in the new session.
func signInToConsole(t *testing.T, s *Server, user, password string) func(path string) int {
	t.Helper()
	jar, err := cookiejar.New(nil)
	must(t, err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	ask := func(method, path string, body io.Reader) int {
		request, err := http.NewRequestWithContext(soon(t), method, "http://"+s.HTTPAddr()+"/api/v1"+path, body)
		must(t, err)
		response, err := browser.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		return response.StatusCode
	}
	if status := ask(http.MethodPost, "/session", strings.NewReader(`{"user": "`+user+`", "password": "`+password+`"}`)); status != http.StatusOK {
		t.Fatalf("the sign-in got %d", status)
	}
	return func(path string) int { return ask(http.MethodGet, path, nil) }
}

func TestAConsoleSessionFollowsTheDirectory(t *testing.T) {
	t.Parallel()
	slapd, settings := companySettings(t)
	slapd.AddGroup("all", slapd.UserDN("bob"))
	get := signInToConsole(t, mustStart(t, configure(t, settings+"  cache: 1s\n")), "BOB", "bob's secret")
	await := func(path string, status int) {
		for ctx := soon(t); get(path) != status; time.Sleep(50 * time.Millisecond) {
			must(t, ctx.Err())
		}
	}
	await("/queues/payroll", http.StatusNotFound)
	slapd.RemoveMember("all", slapd.UserDN("bob"))
	await("/queues/payroll", http.StatusForbidden)
	slapd.Delete(slapd.UserDN("bob"))
	await("/queues", http.StatusUnauthorized)
}

func TestAConsoleSessionLosesAGroupAsSoonAsTheMapDoes(t *testing.T) {
	t.Parallel()
	_, settings := companySettings(t)
	settings += "  cache: 1h\n"
	s := mustStart(t, configure(t, settings+"  group-map: {from: shop, to: all}\n"))
	get := signInToConsole(t, s, "bob", "bob's secret")
	before := get("/queues/payroll")
	must(t, editAndReload(t, s, settings+"  group-map: {from: shop, to: shop}\n"))
	if after := get("/queues/payroll"); before != http.StatusNotFound || after != http.StatusForbidden {
		t.Errorf("got %d before the change, and %d after it", before, after)
	}
}

func TestATokenIsADirectorysUserOnlyIfTheSettingsSaySo(t *testing.T) {
	t.Parallel()
	slapd, settings := companySettings(t)
	slapd.AddUser("sso-cat", "cat's secret")
	slapd.AddMember("shop", slapd.UserDN("sso-cat"))
	issuer := testoidc.NewIssuer(t)
	settings += issuer.YAML()
	s := mustStart(t, configure(t, settings+"  user-prefix: sso-\n"))
	token := issuer.Token(testoidc.Claims{"sub": "bob"})

	bob := dial(t, s).as("bob", "bob", "bob's secret")
	_, err := dial(t, s).logIn("bob", "", token)
	wantError(t, err, "belongs to another user")
	must(t, dial(t, s).as("other", "", token).send("shop.orders", ""))
	must(t, bob.subscribe("shop.orders", ""))
	if sender := bob.next().UserID; sender != "sso-bob" {
		t.Errorf("the message is from %q", sender)
	}
	_, err = dial(t, s).logIn("cat", "sso-cat", "cat's secret")
	wantError(t, err, "oidc.user-prefix")

	wantError(t, editAndReload(t, s, settings), "user-prefix", "same-users-as-ldap")
	must(t, editAndReload(t, s, settings+"  same-users-as-ldap: true\n"))
	dial(t, s).as("bob", "", token)
}
