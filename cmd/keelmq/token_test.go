//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/keelmq/keelmq/internal/testkit/testoidc"
)

func TestCommandsLogInWithATokenHoweverItWasSaved(t *testing.T) {
	issuer := testoidc.NewIssuer(t)
	o := newOperator(t, issuer.YAML()+"groups: [{name: shop, read: orders, write: orders}]\n")
	token, file := issuer.Token(nil), filepath.Join(t.TempDir(), "token")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n")
	must(t, err)
	for _, text := range []string{token, "\ufeff" + token + "\r\n", utf16, `"` + token + "\"\n", "Bearer " + token, token[:76] + "\n" + token[76:]} {
		must(t, os.WriteFile(file, []byte(text), 0o600))
		_, err := runCommand(soon(t), "send", "orders", "x", "--token-file", file, "--url", "tcp://"+o.broker.address())
		must(t, err)
	}
	o.want(`orders +6 `, "queues", "--token-file", file)
	o.wantFailure("give --user or --token-file", "queues", "--token-file", file, "--user", "ann")
	if _, err := o.try("queues", "--token-file", token); err == nil || strings.Contains(err.Error(), token) {
		t.Errorf("with the token in place of the file's name: %v", err)
	}
	must(t, os.WriteFile(file, []byte(`{"error": "invalid_client"}`), 0o600))
	o.wantFailure("must hold only the access token", "queues", "--token-file", file)

	t.Setenv("KEELMQ_TOKEN", token)
	o.want(`"user":"app"`, "browse", "orders", "--json")
	t.Setenv("KEELMQ_TOKEN", issuer.Token(testoidc.Claims{"exp": 1}))
	o.wantFailure("the token expired at 1970", "queues")
}
