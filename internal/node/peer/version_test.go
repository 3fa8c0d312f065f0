package peer

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"
)

// A rolling upgrade rests on these two. See docs/format.md.

func TestNewerCallerLearnsThisVersionAndGetsNothingElse(t *testing.T) {
	socket := must(net.Dial("tcp", start(t, 1, nil).Self().Address))
	defer socket.Close()
	check(socket.SetDeadline(time.Now().Add(time.Minute)))
	must(socket.Write(append(binary.LittleEndian.AppendUint16([]byte(magic), Version+1), 0)))
	if got := string(must(io.ReadAll(socket))); got != "KeelPeer\x01\x00\x00" {
		t.Errorf("got %q", got)
	}
}

func TestFieldsThatANewerNodeAddsAreIgnored(t *testing.T) {
	c := newConn(t.Context(), must(net.Dial("tcp", start(t, 1, nil).Self().Address)))
	defer c.close()
	check(c.secure(Credentials{}, "node"))
	var welcome outcome
	var answer reply
	check(c.writeJSON(map[string]string{"purpose": "request", "reads-format": "2"}))
	check(c.readJSON(&welcome))
	check(c.writeJSON(map[string]string{"op": "describe", "more": "detail"}))
	check(c.readJSON(&answer))
	if welcome.err() != nil || answer.err() != nil || answer.Status.Term != 7 {
		t.Errorf("got %+v and %+v", welcome, answer)
	}
}
