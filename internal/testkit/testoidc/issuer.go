// Package testoidc has OpenID Connect providers for tests, on loopback. An Issuer signs whatever a test asks for. With
// the tag interop there is also a real provider.
package testoidc

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Audience is the broker's name in tokens.
const Audience = "keelmq"

// Claims is the content of a token. A nil value leaves the claim out.
type Claims = map[string]any

// Issuer publishes a key, and signs tokens with it.
type Issuer struct {
	URL string
	// Mux takes further endpoints, such as /token.
	Mux *http.ServeMux
	// Down makes every request fail with status 503.
	Down atomic.Bool
	// Fetches counts the requests for the keys.
	Fetches atomic.Int64

	t   testing.TB
	mu  sync.Mutex
	key jose.JSONWebKey
}

// NewIssuer starts an issuer, which stops with the test.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{t: t, Mux: http.NewServeMux()}
	i.Rotate()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); i.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		i.Mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	i.URL = server.URL
	i.Mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": "%[1]s/keys", "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token",
			"userinfo_endpoint": "%[1]s/userinfo"}`, i.URL)
	})
	i.Mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		i.Fetches.Add(1)
		key := i.current()
		public, _ := key.Public().MarshalJSON() // the key is valid
		fmt.Fprintf(w, `{"keys": [{"kty": "of the future"}, %s]}`, public)
	})
	return i
}

// Rotate withdraws the key, and publishes a new one.
func (i *Issuer) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(i.t, err)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = jose.JSONWebKey{Key: key, KeyID: rand.Text(), Use: "sig"}
}

func (i *Issuer) current() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// Token returns a token for the broker that lasts an hour, with the user "app" in the group "shop", unless claims says otherwise.
func (i *Issuer) Token(claims Claims) string {
	all := Claims{"iss": i.URL, "aud": Audience, "sub": "app", "groups": []string{"shop"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	payload, err := json.Marshal(all)
	must(i.t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.current()}, nil)
	must(i.t, err)
	signed, err := signer.Sign(payload)
	must(i.t, err)
	token, err := signed.CompactSerialize()
	must(i.t, err)
	return token
}

// YAML is the broker's oidc section, to which a test may add keys that are indented by two spaces.
func (i *Issuer) YAML() string {
	return fmt.Sprintf("oidc:\n  issuer: %s\n  audience: %s\n", i.URL, Audience)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
