//go:build unix

package main

import (
	"os"
	"strings"
	"testing"
)

func TestMisplacedURLShowsNoPassword(t *testing.T) {
	const url = "tcp://ada:hunter@127.0.0.1:1"
	self, err := os.Executable()
	must(t, err)
	for _, args := range [][]string{
		{url},
		{"version", url},
		{"version", "stomp://ada:hunter@127.0.0.1:1"},
		{"serve", "--openwire", "tcp://ada:hunter"},
		{"send", "q", "x", "--url", "tcp://ada:hunter"},
		{"send", "q", "x", "-url=" + url},
		{"send", "q", "x", "--timeout", "--url=" + url},
		{"send", "q", "x", "--ttl=failover:(tcp://127.0.0.1:1)?jms.password=hunter\""},
		{"receive", "q", "--count", "tcp://ada:hunter"},
	} {
		p := newProcess(t, self, args...)
		p.start().wantExit(1)
		if said := p.log.String(); strings.Contains(said, "hunter") || !strings.HasPrefix(said, "keelmq: ") {
			t.Errorf("%q printed %q", args, said)
		}
	}
}
