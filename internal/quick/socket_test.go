package quick

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func pair(t *testing.T) (a, b net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if a, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close() })
	if b, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return Socket(a), Socket(b)
}

func TestWriteThatTimesOutSaysHowFarItGot(t *testing.T) {
	a, b := pair(t)
	sent := make([]byte, 32<<20) // more than the kernel holds
	rand.Read(sent)
	if err := a.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	n, err := a.Write(sent)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("wrote %d bytes to a peer that does not read: %v", n, err)
	}
	rest := make(chan error, 1)
	go func() {
		err := a.SetWriteDeadline(time.Now().Add(time.Minute))
		if err == nil {
			_, err = a.Write(sent[n:])
		}
		rest <- errors.Join(err, a.Close())
	}()
	got, err := io.ReadAll(b)
	if err = errors.Join(err, <-rest); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("read %d bytes, which are not the %d sent: %v", len(got), len(sent), err)
	}
}

func TestWriteToAClosedPeerFails(t *testing.T) {
	a, b := pair(t)
	if err := errors.Join(b.Close(), a.SetWriteDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	if _, err := a.Write(make([]byte, 32<<20)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want the peer's reset", err)
	}
}
