package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// fullSocket takes room more bytes without waiting, and any amount in a Write.
type fullSocket struct {
	net.Conn
	room     int
	taken    bytes.Buffer
	requests int
}

func (s *fullSocket) TryWrite(p []byte) int {
	n, _ := s.taken.Write(p[:min(len(p), s.room)])
	s.room -= n
	return n
}

func (s *fullSocket) Write(p []byte) (int, error) { return s.taken.Write(p) }
func (s *fullSocket) request(writerJobs)          { s.requests++ }

func TestSpoolKeepsOrderAndBoundsTheAnswersToPings(t *testing.T) {
	socket := &fullSocket{room: 8}
	s := withSpool(socket).(*spool)
	s.start(socket)
	write := func(text string) {
		if _, err := io.WriteString(s, text); err != nil {
			t.Fatal(err)
		}
	}
	write("pong ")
	s.collect()
	write("one ")
	write("two ")
	if s.tryDrain() || s.collect() || socket.requests != 0 {
		t.Fatalf("a full socket took %q, after %d requests for the writer", &socket.taken, socket.requests)
	}
	if write("pong"); socket.requests != 1 {
		t.Error("nobody was asked to write the pong")
	}
	if err := s.drain(false); err != nil || socket.taken.String() != "pong one two pong" {
		t.Errorf("the socket took %q, with the error %v", &socket.taken, err)
	}
	write(string(make([]byte, maxStrayBytes)))
	if _, err := s.Write([]byte("pong")); !errors.Is(err, ErrNotReading) {
		t.Errorf("endless pongs gave %v", err)
	}
}
