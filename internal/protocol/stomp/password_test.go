package stomp_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

func TestPasswordIsTakenAsItIsWrittenOrEscaped(t *testing.T) {
	hash := func(password string) []byte {
		return must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost))
	}
	b := start(t, fmt.Sprintf(`users: [{name: 'corp\carol', password-hash: %q}, {name: bob, password-hash: %q}, {name: eve, password-hash: %q}]`,
		hash(`top\cat\\:`), hash(" padded "), hash(" a:\r")))
	c := b.dial(b.STOMPAddr())
	c.post("STOMP", "", "accept-version", "1.2", "login", "eve", "passcode", " a:\r")
	c.expect("CONNECTED")
	for _, command := range []string{"CONNECT", "STOMP"} {
		for _, login := range []string{
			`login:corp\carol` + "\n" + `passcode:top\cat\\:`,
			`login:corp\\carol` + "\n" + `passcode:top\\cat\\\\\c`,
			"login:bob\npasscode: padded ",
		} {
			c := b.dial(b.STOMPAddr())
			must(io.WriteString(c, command+"\naccept-version:1.2\n"+login+"\n\n\x00"))
			c.expect("CONNECTED")
		}
	}
}

func TestMistypedFrameRevealsNoPassword(t *testing.T) {
	const secret = "Zq9secret"
	b := start(t, accounts())
	var clients []*client
	post := func(addr, text string) {
		c := b.dial(addr)
		must(io.WriteString(c, strings.ReplaceAll(text, "%", secret)))
		clients = append(clients, c)
	}
	for _, text := range []string{
		"CONNECT\nlogin:shop\npasscode=%\n", "passcode:%\nlogin:shop\n", "CONNECT\rlogin:shop\rpasscode:%\n", "CONNECT\nlogin:shop passcode:%\n",
		"CONNECT\nlogin:%\npasscode:shop\n", "CONNECT\nheart-beat:0,0 passcode:%\n", "CONNECT\ncontent-length:0 passcode:%\n",
		"CONNECT\nlogin:shop\npasscode:secret\n\n\x00passcode:%\n",
	} {
		post(b.STOMPAddr(), text+"\n\x00")
	}
	post(b.WebSocketAddr(), "GET / HTTP/1.1\r\npasscode %\r\n\r\n")
	post(b.WebSocketAddr(), "GET /?passcode=%\r\n\r\n")
	for _, c := range clients {
		if answer := string(must(io.ReadAll(c))); strings.Contains(answer, secret) || !strings.Contains(answer, "ERROR") && !strings.Contains(answer, "400") {
			t.Errorf("the answer is %q", answer)
		}
		c.Close()
	}
	// A connection logs its end after the client has hung up, and a broker that is stopping leaves such lines out.
	b.expectLog("has no colon")
	check(b.Close())
	if log := b.log.String(); strings.Contains(log, secret) {
		t.Errorf("the log says:\n%s", log)
	}
}
