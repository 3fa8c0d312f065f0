//go:build unix

package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/server"
)

// checkRefusals needs a TLS listener on which ada, with the password "s3cret!", may use the queues test.>,
// and on which test.small has room for less than 1 MiB.
func checkRefusals(t *testing.T, addr string, roots *x509.CertPool) {
	t.Helper()
	url, trust := "ssl://"+addr, keelmq.WithTLS(&tls.Config{RootCAs: roots})
	client := connect(t, url, trust, keelmq.WithCredentials("ada", "s3cret!"))
	q := newQueue()
	send(t, client, q, "over TLS")
	wantEqual(t, texts(drain(t, connect(t, url+"?jms.userName=ada&jms.password=s3cret%21", trust), q)), "over TLS")

	err := client.Send(soon(t), keelmq.Queue("payroll"), keelmq.Text("x"))
	wantIs(t, err, keelmq.ErrDenied)
	wantNotStored(t, err)
	wantIs(t, client.Consume(soon(t), keelmq.Queue("payroll"), accept), keelmq.ErrDenied)

	err = nil
	for i := 0; i < 64 && err == nil; i++ {
		err = client.Send(soon(t), keelmq.Queue("test.small"), keelmq.Bytes(make([]byte, 16<<10)))
	}
	wantIs(t, err, keelmq.ErrFull)
	wantNotStored(t, err)

	stranger := connect(t, url, trust, keelmq.WithCredentials("ada", "guessed"))
	for _, err := range []error{stranger.Send(soon(t), q, keelmq.Text("x")), stranger.Consume(context.Background(), q, accept)} {
		if wantIs(t, err, keelmq.ErrDenied); mentions(err, "guessed") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func TestKeelMQRefusalsAndTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	must(t, err)
	hash, err := auth.Hash("s3cret!")
	must(t, err)
	config := fmt.Appendf(nil, `
tls: {cert: %q, key: %q}
max-frame-size: 64KiB
users: [{name: ada, password-hash: %q, groups: [users]}]
groups: [{name: users, read: [test.>], write: [test.>], admin: [test.>]}]
policies: [{queue: test.small, max-messages: 3, full-timeout: 1ms}]
`, write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})),
		write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), hash)
	broker, err := server.Start(t.Context(), server.Config{
		DataDir: filepath.Join(dir, "data"), OpenWire: "127.0.0.1:0", ConfigFile: write("keelmq.yaml", config),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	must(t, err)
	t.Cleanup(func() { must(t, broker.Close()) })
	checkRefusals(t, broker.OpenWireAddr(), roots)

	// The broker refuses a little below its frame limit, and the client from there on.
	client := connect(t, "ssl://ada:s3cret!@"+broker.OpenWireAddr(), keelmq.WithTLS(&tls.Config{RootCAs: roots}))
	q, refused := newQueue(), 0
	for size := 40 << 10; size <= 66<<10; size += 2 << 10 {
		if err := client.Send(soon(t), q, keelmq.Bytes(make([]byte, size))); err != nil {
			refused++
			wantIs(t, err, keelmq.ErrTooLarge)
			wantNotStored(t, err)
		}
	}
	if refused == 0 {
		t.Error("no message was too large")
	}
}
