package server

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/auth/keystore"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func TestEachListenerHasItsOwnCertificateAndRule(t *testing.T) {
	t.Parallel()
	stores, err := filepath.Abs("../internal/auth/keystore/testdata")
	must(t, err)
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(stores, name))
		must(t, err)
		return data
	}
	subject, _, _ := strings.Cut(string(read("subjects.txt")), "\n")
	ca := testcert.Authority(t)
	shared := ca.IssueUntil(t, "broker", time.Now().Add(10*time.Minute))
	cfg := configure(t, accounts(t, bcrypt.MinCost)+fmt.Sprintf(`  - {name: cat, certificate-subject: %q, groups: shop}
tls: {cert: %q, key: %q}
listeners:
  - {protocol: openwire, address: 0, tls: off}
  - {protocol: openwire, address: 0}
  - name: partners
    protocol: openwire
    address: 0
    tls: {key-store: "%[4]s/key-password.jks", key-store-password-file: store, key-password-file: key, trust-store: "%[4]s/trust.jks"}
  - {protocol: http, address: 0, tls: off}
  - {protocol: http, address: 0}
`, subject, shared.CertFile, shared.KeyFile, stores))
	must(t, os.WriteFile(filepath.Join(filepath.Dir(cfg.ConfigFile), "store"), []byte("store-secret\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(filepath.Dir(cfg.ConfigFile), "key"), []byte("schlüssel secret \n"), 0o600))
	s := mustStart(t, cfg)

	roots, err := auth.ReadAuthorities("ca", filepath.Join(stores, "ca.pem"))
	must(t, err)
	own, err := keystore.KeyPair(read("client.p12"), keystore.Passwords{Store: "store-secret"}, "")
	must(t, err)
	ann, orders := keelmq.WithCredentials("ann", "secret"), keelmq.Queue("shop.orders")
	plain := connect(t, "tcp://"+s.OpenWireAddr(), ann)
	for user, client := range map[string]*keelmq.Client{
		"ann": connect(t, "ssl://"+s.Addr("openwire-2"), keelmq.WithTLS(ca.Client(nil)), ann),
		"cat": connect(t, "ssl://"+s.Addr("partners"), keelmq.WithTLS(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{own}})),
	} {
		must(t, client.Send(soon(t), orders, keelmq.Text("")))
		if m := receive(t, plain, orders); m.UserID != user {
			t.Errorf("got a message from %q, want %q", m.UserID, user)
		}
	}
	bare := connect(t, "ssl://"+s.Addr("partners")+"?maxReconnectAttempts=1", keelmq.WithTLS(&tls.Config{RootCAs: roots}), ann)
	if bare.Send(soon(t), orders, keelmq.Text("")) == nil {
		t.Error("a client without a certificate was let in")
	}

	for _, base := range []string{"http://root:secret@" + s.HTTPAddr(), "https://root:secret@" + s.Addr("http-2")} {
		_, metrics := fetch(t, base+"/metrics", ca.Client(nil))
		for _, want := range []string{`"tls-cert"} 1`, `"listeners.partners.tls.key-store"} 0`, `"listeners.partners.tls.trust-store"} 0`} {
			if strings.Count(metrics, "keelmq_certificate_expiring{setting="+want) != 1 {
				t.Errorf("want %s once in\n%s", want, metrics)
			}
		}
	}
}

// fetch follows no redirect.
func fetch(t *testing.T, url string, config *tls.Config) (header http.Header, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(soon(t), http.MethodGet, url, nil)
	must(t, err)
	client := http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.Header, string(data)
}

func TestEveryListenerOfAListIsChecked(t *testing.T) {
	address := testbroker.ReserveAddr(t)
	for second, want := range map[string]string{
		"0.0.0.0:0": "keelmq.yaml:3) 0.0.0.0:0 can be reached from other machines, and there are no users",
		address:     "keelmq.yaml:3) need a port each",
	} {
		cfg := configure(t, fmt.Sprintf("listeners:\n- {protocol: stomp, address: %q}\n- {protocol: stomp, address: %q}", address, second))
		s, err := Start(t.Context(), cfg)
		if wantError(t, err, want); err == nil {
			s.Close()
		}
	}
}

func TestAFollowerClosesEveryMessagingPortAndRedirectsToTheSameListener(t *testing.T) {
	t.Parallel()
	ca := testcert.Authority(t)
	own := ca.Issue(t, "broker")
	yaml := fmt.Sprintf(`cluster: a=%s,b=%s
memory: 64MiB
listeners:
  - {protocol: openwire, address: 0}
  - {protocol: openwire, address: $second}
  - {protocol: http, address: 0}
  - {protocol: http, address: 0, name: safe, tls: {cert: %q, key: %q}}
node: `, testbroker.ReserveAddr(t), testbroker.ReserveAddr(t), own.CertFile, own.KeyFile)
	var nodes [2]*Server
	for i, name := range []string{"a", "b"} {
		cfg := configure(t, strings.Replace(yaml, "$second", testbroker.ReserveAddr(t), 1)+name)
		cfg.OpenWire = testbroker.ReserveAddr(t)
		nodes[i] = mustStart(t, cfg)
	}
	for i, ctx := 0, soon(t); ; i++ {
		must(t, ctx.Err())
		follower, leader := nodes[i%2], nodes[1-i%2]
		header, _ := fetch(t, "https://"+follower.Addr("safe")+"/api/v1/queues", ca.Client(nil))
		if to := header.Get("Location"); to != "" && to != "https://"+leader.Addr("safe")+"/api/v1/queues" {
			t.Fatalf("redirected to %s", to)
		} else if to != "" && !accepts(follower.Addr("openwire-2")) && accepts(leader.Addr("openwire-2")) {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func accepts(address string) bool {
	socket, err := net.Dial("tcp", address)
	if err == nil {
		socket.Close()
	}
	return err == nil
}
