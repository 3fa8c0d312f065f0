package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

// oneSocket is a listener for a socket in memory.
type oneSocket struct {
	net.Listener
	socket net.Conn
}

func (l oneSocket) Accept() (net.Conn, error) { return l.socket, nil }

// buffered takes writes that are not being read, as a real socket does. Over a bare
// net.Pipe, a handshake in which both ends write at once would wait for ever.
type buffered struct {
	net.Conn
	writes chan []byte
}

func (b buffered) Write(p []byte) (int, error) {
	b.writes <- bytes.Clone(p)
	return len(p), nil
}

// echo returns the client's end of a socket whose other end repeats what it is sent.
func echo(t *testing.T, server *TLS) net.Conn {
	near, far := net.Pipe()
	writes := make(chan []byte, 256)
	socket, err := server.Listen(oneSocket{socket: buffered{far, writes}}, func(f func()) { f() }).Accept()
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		// A read would wait for the handshake on a mutex, and synctest's clock stands still for that.
		<-socket.(*tls.Conn).NetConn().(*meteredSocket).handshakeEnded
		_, _ = io.Copy(socket, socket) // the client sees what went wrong
		close(writes)
	})
	running.Go(func() {
		for p := range writes {
			_, _ = far.Write(p) // it fails only if an end is closed
		}
		far.Close()
	})
	t.Cleanup(func() { near.Close(); running.Wait() })
	return near
}

// exchange sends more than a handshake may take, and reads it back.
func exchange(t *testing.T, server *TLS, config *tls.Config) (tls.ConnectionState, error) {
	client := tls.Client(echo(t, server), config)
	if err := client.Handshake(); err != nil {
		return tls.ConnectionState{}, err
	}
	sent := bytes.Repeat([]byte("x"), 4*maxHandshakeBytes)
	go client.Write(sent) //nolint:errcheck // the read fails too
	_, err := io.ReadFull(client, make([]byte, len(sent)))
	return client.ConnectionState(), err
}

func mustLoadTLS(t *testing.T, files TLSFiles, log io.Writer) *TLS {
	t.Helper()
	server, err := LoadTLS(files, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func replace(t *testing.T, file, with string) {
	t.Helper()
	data, err := os.ReadFile(with)
	if err = errors.Join(err, os.WriteFile(file, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	time.Sleep(reloadInterval)
}

func TestARenewalIsTakenUpOnceItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := testcert.Authority(t)
		old, renewed := ca.Issue(t, "old"), ca.Issue(t, "new")
		var log strings.Builder
		server := mustLoadTLS(t, TLSFiles{Cert: old.CertFile, Key: old.KeyFile}, &log)
		wantServed := func(want string) {
			t.Helper()
			if state, err := exchange(t, server, ca.Client(nil)); err != nil || state.PeerCertificates[0].Subject.CommonName != want {
				t.Fatalf("want the %s certificate: %v", want, err)
			}
		}
		wantServed("old")
		for range 2 {
			replace(t, old.CertFile, renewed.CertFile)
			wantServed("old")
		}
		replace(t, old.KeyFile, renewed.KeyFile)
		wantServed("new")
		if strings.Count(log.String(), "cannot reload") != 1 || strings.Count(log.String(), "reloaded") != 1 {
			t.Errorf("want one complaint and one reload in\n%s", &log)
		}
	})
}

func TestClientCertificatesMustComeFromTheCurrentAuthority(t *testing.T) {
	for _, optional := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ca, other := testcert.Authority(t), testcert.Authority(t)
			own := ca.Issue(t, "broker")
			server := mustLoadTLS(t, TLSFiles{Cert: own.CertFile, Key: own.KeyFile, ClientCA: ca.CertFile, ClientOptional: optional}, io.Discard)
			if _, err := exchange(t, server, ca.Client(nil)); (err == nil) != optional {
				t.Errorf("optional %v, and without a certificate: %v", optional, err)
			}
			member, stranger := ca.Client(ca.Issue(t, "ann")), ca.Client(other.Issue(t, "ann"))
			if _, err := exchange(t, server, stranger); err == nil {
				t.Error("let in a stranger's certificate")
			}
			member.ClientSessionCache = tls.NewLRUClientSessionCache(1)
			for _, resumed := range []bool{false, true} {
				if state, err := exchange(t, server, member); err != nil || state.DidResume != resumed {
					t.Errorf("resumed %v, want %v: %v", state.DidResume, resumed, err)
				}
			}
			replace(t, ca.CertFile, other.CertFile)
			if _, err := exchange(t, server, member); err == nil {
				t.Error("a session outlived its authority")
			}
			if _, err := exchange(t, server, stranger); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAHandshakeIsBoundedInBytesAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := testcert.Authority(t).Issue(t, "broker")
		socket, start := echo(t, mustLoadTLS(t, TLSFiles{Cert: own.CertFile, Key: own.KeyFile}, io.Discard)), time.Now()
		// Four records of 16 KiB, which start a hello of 65,535 bytes.
		hello := bytes.Repeat(append([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xff, 0xff}, make([]byte, 16<<10-4)...), 4)
		if taken, err := socket.Write(hello); err == nil || taken > maxHandshakeBytes || time.Since(start) > handshakeTimeout {
			t.Errorf("took %d bytes in %v: %v", taken, time.Since(start), err)
		}
	})
}

func TestBadTLSFilesAreNamed(t *testing.T) {
	ca := testcert.Authority(t)
	own := ca.Issue(t, "broker")
	file := func(text string) string {
		name := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	for want, files := range map[string]TLSFiles{
		"tls.cert: open":       {Cert: own.CertFile + "x", Key: own.KeyFile},
		"is not a PEM file":    {Cert: file("\xfe\xed\xfe\xed"), Key: own.KeyFile},
		"does not match":       {Cert: own.CertFile, Key: ca.KeyFile},
		"has a passphrase":     {Cert: own.CertFile, Key: file("-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n")},
		"holds no certificate": {Cert: own.CertFile, Key: own.KeyFile, ClientCA: ca.KeyFile},
	} {
		if _, err := LoadTLS(files, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	cert, certErr := os.ReadFile(own.CertFile)
	key, keyErr := os.ReadFile(own.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	fromWindows := file(strings.ReplaceAll("\uFEFF"+string(cert)+string(key), "\n", "\r\n"))
	mustLoadTLS(t, TLSFiles{Cert: fromWindows, Key: fromWindows}, io.Discard)
}
