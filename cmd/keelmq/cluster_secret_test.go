package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
)

func TestTheSecretRotatesUnderTrafficWithoutAnElection(t *testing.T) {
	const old, next = "the secret of last year\n", "the secret of this year\r\n"
	s, logs := newSite(t), &transcript{}
	s.log, s.settings = logs, map[rune]map[string]string{}
	write := func(name, text string) string {
		file := filepath.Join(s.dir, name+".secret")
		s.must(os.WriteFile(file, []byte(text), 0o600))
		return file
	}
	var urls []string
	for _, name := range "abc" {
		// The long timeout keeps a busy machine from causing an election. A leader that hangs up causes one at once.
		s.settings[name] = map[string]string{"cluster-secret-file": write(string(name), old), "election-timeout": "5s"}
		urls = append(urls, "tcp://"+s.clients[name])
	}
	s.start("abc", "abc")
	s.credentials = map[string]string{"cluster-secret-file": write("operator", old)}
	client, err := keelmq.New("failover:(" + strings.Join(urls, ",") + ")")
	s.must(err)
	defer client.Close()
	sent := 0
	sendUntil := func(logged string, times int) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for done := false; !done; time.Sleep(10 * time.Millisecond) {
			done = strings.Count(logs.String(), logged) >= times
			sent++
			s.must(client.Send(ctx, keelmq.Queue("orders"), keelmq.Text(fmt.Sprint(sent))))
		}
	}
	term := func() uint64 {
		return s.awaitStatus('a', "an answer", func(c api.Cluster, err error) bool { return err == nil && c.Term > 0 }).Term
	}
	sendUntil("connected to a peer", 6)
	before := term()

	for i, name := range "abc" {
		write(string(name), old+"---\n"+next)
		sendUntil("reloaded the cluster's secret", i+1)
	}
	connections := strings.Count(logs.String(), "connected to a peer")
	for i, name := range "abc" {
		write(string(name), next)
		sendUntil("reloaded the cluster's secret", i+4)
	}
	sendUntil("connected to a peer", connections+6)

	_, err = s.ask('a', "status", "--timeout", "5s")
	s.wantError(err, "different cluster secrets")
	write("operator", next)
	if after := term(); after != before {
		t.Errorf("the term went from %d to %d during %d sends", before, after, sent)
	}
}
