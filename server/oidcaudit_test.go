package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/testkit/testoidc"
)

func TestARefusedTokenIsRecordedUnderItsUserOnlyIfItsSignatureIsGood(t *testing.T) {
	t.Parallel()
	issuer := testoidc.NewIssuer(t)
	cfg := configure(t, accounts(t, bcrypt.MinCost)+issuer.YAML()+"http: 127.0.0.1:0\nstomp: 127.0.0.1:0\n")
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { log.Close() })
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	s := mustStart(t, cfg)
	as := func(user string, claims testoidc.Claims) string {
		claims["sub"], claims["preferred_username"] = user, user
		return issuer.Token(claims)
	}
	forged := as("forger", testoidc.Claims{})
	wantError(t, tokenSenders["STOMP"](t, s, forged[:len(forged)-8]+"AAAAAAAA", "shop.news"), "not signed")
	wantError(t, tokenSenders["STOMP"](t, s, as("late", testoidc.Claims{"exp": 1}), "shop.news"), "expired")
	wantError(t, tokenSenders["API"](t, s, as("outsider", testoidc.Claims{"groups": nil}), "shop.news"), "groups")
	var text []byte
	for deadline := time.Now().Add(patience); !strings.Contains(string(text), "user=late") || !strings.Contains(string(text), "user=outsider"); {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatalf("the log has:\n%s", text)
		}
		text, err = os.ReadFile(log.Name())
		must(t, err)
	}
	if strings.Contains(string(text), "forger") {
		t.Errorf("the log has:\n%s", text)
	}
}
