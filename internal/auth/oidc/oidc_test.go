package oidc_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/auth/oidc"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/testoidc"
)

type claims = testoidc.Claims

func isGroup(name string) bool { return name == "shop" || name == "admins" }

func open(t *testing.T, issuer *testoidc.Issuer, edits ...func(*oidc.Settings)) *oidc.Provider {
	t.Helper()
	s := oidc.Settings{Issuer: issuer.URL, Audience: testoidc.Audience, UserClaims: []string{"sub"}, GroupsClaim: "groups", ClientID: "console"}
	for _, edit := range edits {
		edit(&s)
	}
	p, err := oidc.Open(s, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func isUnchecked(err error) bool {
	_, ok := errors.AsType[model.UncheckedLoginError](err)
	return ok
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || isUnchecked(err) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestABadTokenIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	issuer, other := testoidc.NewIssuer(t), testoidc.NewIssuer(t)
	p := open(t, issuer)
	good, richer := strings.Split(issuer.Token(nil), "."), strings.Split(issuer.Token(claims{"groups": "admins"}), ".")
	header := func(algorithm string) string {
		return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":%q}`, algorithm))
	}
	for _, c := range [][2]string{
		{issuer.Token(claims{"exp": time.Now().Unix() - 1}), "the token expired at 2"},
		{issuer.Token(claims{"exp": nil}), "no expiry"},
		{issuer.Token(claims{"nbf": time.Now().Add(time.Hour).Unix()}), "not before"},
		{issuer.Token(claims{"aud": []string{"billing", "console"}}), `audience is "billing console", and must include "keelmq"`},
		{issuer.Token(claims{"aud": nil}), "must include"},
		{other.Token(nil), "is not the one in oidc.issuer"},
		{issuer.Token(claims{"iss": issuer.URL + "/"}), "different provider"},
		{other.Token(claims{"iss": issuer.URL}), "not signed with any key"},
		{good[0] + "." + richer[1] + "." + good[2], "not signed with any key"},
		{header("none") + "." + good[1] + ".", "signed with RSA"},
		{header("HS256") + "." + good[1] + "." + good[2], "signed with RSA"},
		{good[0] + "." + good[1][:20] + "." + good[2], "not a whole"},
		{issuer.Token(claims{"sub": nil}), "no claim sub"},
		{issuer.Token(claims{"sub": "a\x1b[2J"}), "control characters"},
		{issuer.Token(claims{"groups": nil}), `no claim "groups"`},
		{issuer.Token(claims{"groups": 7}), "not a list of names"},
		{issuer.Token(claims{"groups": []string{"staff"}}), "none of the broker's groups"},
		{issuer.Token(claims{"groups": "former admins"}), "none of the broker's groups"},
		{issuer.Token(claims{"groups": nil, "_claim_names": claims{"groups": "a"}, "_claim_sources": claims{"a": claims{}}}), "too many groups"},
		{issuer.Token(claims{"more": strings.Repeat("x", 13<<10)}), "limit of 16 KiB"},
	} {
		_, err := p.Authenticate(t.Context(), c[0], isGroup)
		if wantRefusal(t, err, c[1]); err != nil && strings.Contains(err.Error(), "eyJ") {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
	if other.Fetches.Load() != 0 {
		t.Error("a token made the broker ask another issuer")
	}
}

func TestTheUserAndGroupsAreReadAsProvidersWriteThem(t *testing.T) {
	t.Parallel()
	issuer := testoidc.NewIssuer(t)
	for claim, c := range map[string]claims{
		"groups":                     {"groups": []string{"staff", "shop", "shop"}},
		"role":                       {"role": "shop"},
		"scope":                      {"scope": "openid shop"},
		"resource_access.a.b.roles":  {"resource_access": claims{"a.b": claims{"roles": []string{"shop"}}}},
		"https://example.com/groups": {"https://example.com/groups": []string{"shop"}},
	} {
		p := open(t, issuer, func(s *oidc.Settings) { s.GroupsClaim, s.Issuer = claim, s.Issuer+"/" })
		who, err := p.Authenticate(t.Context(), issuer.Token(c)+"\r\n", isGroup)
		if err != nil || who.Name != "app" || who.Source != model.OIDCSource || !slices.Equal(who.Groups, []string{"shop"}) || time.Until(who.Expires) < time.Minute {
			t.Errorf("%s: got %+v, %v", claim, who, err)
		}
	}
	p := open(t, issuer, func(s *oidc.Settings) { s.UserClaims = []string{"email", "sub"} })
	for want, c := range map[string]claims{"app": nil, "ann@example.com": {"email": "ann@example.com", "email_verified": true}} {
		if who, err := p.Authenticate(t.Context(), issuer.Token(c), isGroup); who.Name != want {
			t.Errorf("got %+v, %v, want %s", who, err, want)
		}
	}
	_, err := p.Authenticate(t.Context(), issuer.Token(claims{"email": "ann@example.com", "email_verified": false}), isGroup)
	wantRefusal(t, err, "not verified")
}

func TestALoginOutlivesOnlySettingsThatWouldStillGrantIt(t *testing.T) {
	t.Parallel()
	issuer := testoidc.NewIssuer(t)
	mapped := func(m map[string][]string) func(*oidc.Settings) { return func(s *oidc.Settings) { s.GroupMap = m } }
	sales := mapped(map[string][]string{"/sales": {"shop"}})
	who, err := open(t, issuer, sales).Authenticate(t.Context(), issuer.Token(claims{"groups": []string{"admins", "/sales"}}), isGroup)
	if !slices.Equal(who.Groups, []string{"shop"}) {
		t.Fatalf("with a map, only the groups in it count: got %+v, %v", who, err)
	}
	if !open(t, issuer, mapped(map[string][]string{"/sales": {"shop"}, "/ops": {"admins"}})).Admits(&who) {
		t.Error("a longer map ends the login")
	}
	if open(t, issuer, mapped(map[string][]string{"/ops": {"shop"}})).Admits(&who) {
		t.Error("the login outlives its entry in the map")
	}
	if open(t, issuer, sales, func(s *oidc.Settings) { s.Audience = "other" }).Admits(&who) {
		t.Error("the login outlives its audience")
	}
}

func TestANewKeyIsFetchedOnceAndAWithdrawnOneIsDropped(t *testing.T) {
	t.Parallel()
	issuer := testoidc.NewIssuer(t)
	p, old, began := open(t, issuer), issuer.Token(nil), time.Now()
	for range 100 {
		if _, err := p.Authenticate(t.Context(), old, isGroup); err != nil || issuer.Fetches.Load() != 1 {
			t.Fatalf("got %v after %d fetches", err, issuer.Fetches.Load())
		}
	}
	issuer.Rotate()
	if _, err := p.Authenticate(t.Context(), issuer.Token(nil), isGroup); err != nil {
		t.Fatal(err)
	}
	var logins sync.WaitGroup
	for range 200 {
		logins.Go(func() {
			_, err := p.Authenticate(t.Context(), old, isGroup)
			wantRefusal(t, err, "not signed with any key")
		})
	}
	logins.Wait()
	if fetches := issuer.Fetches.Load(); float64(fetches) > 1+time.Since(began).Seconds() {
		t.Errorf("there were %d fetches in %v", fetches, time.Since(began))
	}
}

func TestKnownKeysWorkWhileTheProviderIsDown(t *testing.T) {
	t.Parallel()
	issuer := testoidc.NewIssuer(t)
	issuer.Down.Store(true)
	p, old := open(t, issuer), issuer.Token(nil)
	recovers := func(token string) {
		t.Helper()
		if _, err := p.Authenticate(t.Context(), token, isGroup); !isUnchecked(err) || p.Reachable() {
			t.Fatalf("got %v, want neither a login nor a denial", err)
		}
		if _, err := p.Authenticate(t.Context(), old, isGroup); (err == nil) != (token != old) {
			t.Fatalf("the first token: %v", err)
		}
		issuer.Down.Store(false)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			if _, err := p.Authenticate(t.Context(), token, isGroup); err == nil {
				return
			} else if !isUnchecked(err) || time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
	}
	recovers(old)
	issuer.Down.Store(true)
	issuer.Rotate()
	recovers(issuer.Token(nil))
}

func TestASignInIsBoundToItsStateNonceAndVerifier(t *testing.T) {
	t.Parallel()
	const console = "https://mq.example.com/"
	issuer := testoidc.NewIssuer(t)
	p := open(t, issuer)
	page, attempt, err := p.Begin(t.Context(), console)
	if err != nil || strings.Contains(page, string(attempt)) {
		t.Fatalf("got %s, %v", page, err)
	}
	u, _ := url.Parse(page)
	asked := u.Query()
	issuer.Mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		id := claims{"aud": "console", "sub": "ann", "nonce": asked.Get("nonce")}
		switch sum := sha256.Sum256([]byte(r.FormValue("code_verifier"))); {
		case r.FormValue("refresh_token") == "first":
			id["sub"] = "eve"
		case base64.RawURLEncoding.EncodeToString(sum[:]) != asked.Get("code_challenge") || r.FormValue("code") == "used":
			http.Error(w, `error=invalid_grant&error_description=secret`, http.StatusBadRequest)
			return
		case r.FormValue("code") == "of another sign-in":
			id["nonce"] = "another"
		case r.FormValue("code") == "of another client":
			id["aud"] = "another"
		}
		access := issuer.Token(claims{"sub": "ann", "groups": "admins"})
		_ = json.NewEncoder(w).Encode(claims{"access_token": access, "id_token": issuer.Token(id), "refresh_token": "first"})
	})
	for _, c := range [][3]string{
		{"another", "good", "not for the sign-in that this tab began"},
		{asked.Get("state"), "used", `with the error "invalid_grant"`},
		{asked.Get("state"), "of another sign-in", "from another sign-in"},
		{asked.Get("state"), "of another client", `must include "console"`},
	} {
		_, err := p.Finish(t.Context(), attempt, console, c[0], c[1], isGroup)
		wantRefusal(t, err, c[2])
	}
	// Another node finishes it, and the access token's groups count before the ID token's.
	grant, err := open(t, issuer).Finish(t.Context(), attempt, console, asked.Get("state"), "good", isGroup)
	if err != nil || grant.Who.Name != "ann" || !slices.Equal(grant.Who.Groups, []string{"admins"}) {
		t.Fatalf("got %+v, %v", grant, err)
	}
	_, err = p.Renew(t.Context(), grant, isGroup)
	wantRefusal(t, err, "another user")
	issuer.Down.Store(true)
	if kept, err := p.Renew(t.Context(), grant, isGroup); !isUnchecked(err) || kept.RefreshToken != "first" {
		t.Errorf("with the provider down: %+v, %v", kept, err)
	}
}

func TestAnIssuerIsTakenAsPeopleTypeItButNeverInTheClear(t *testing.T) {
	for text, want := range map[string]string{
		"https://id.example.com/a":                                  "https://id.example.com/a",
		"https://id.example.com/a/.well-known/openid-configuration": "https://id.example.com/a",
		"http://localhost:8080/":                                    "http://localhost:8080/",
		"http://id.example.com":                                     "",
		"id.example.com":                                            "",
		"https://ann:secret@id.example.com":                         "",
	} {
		if got, err := oidc.ParseIssuer(text); got != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func TestAUserInfoEndpointThatFailsGivesNobodyAnotherName(t *testing.T) {
	t.Parallel()
	issuer := testoidc.NewIssuer(t)
	p := open(t, issuer, func(s *oidc.Settings) { s.UserClaims = []string{"preferred_username", "sub"} })
	page, attempt, err := p.Begin(t.Context(), "https://mq.example.com/")
	if err != nil {
		t.Fatal(err)
	}
	u, _ := url.Parse(page)
	issuer.Mux.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		id := issuer.Token(claims{"aud": "console", "sub": "1234", "nonce": u.Query().Get("nonce")})
		_ = json.NewEncoder(w).Encode(claims{"access_token": "opaque", "id_token": id})
	})
	issuer.Mux.HandleFunc("/userinfo", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	if grant, err := p.Finish(t.Context(), attempt, "https://mq.example.com/", u.Query().Get("state"), "good", isGroup); !isUnchecked(err) {
		t.Errorf("got the user %q and %v", grant.Who.Name, err)
	}
}
