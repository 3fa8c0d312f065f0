//go:build unix

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/admin/api"
)

func TestAuditTellsWhoPurgedAQueueEvenAfterAKill(t *testing.T) {
	o := newOperator(t, "")
	o.fill("payroll", 3)
	o.want("", "purge", "payroll", "--yes")
	o.want("", "queues", "create", "red\x1b[31m")
	o.broker.kill()
	o.start()
	o.want(`^TIME .*\n.* 127\.0\.0\.1:\d+ +http +purge +queue://payroll +done +operation \d+ handled 3 messages\n.* started .*\n$`, "audit", "payroll")
	o.want(`queue://red\\x1b\[31m`, "audit", "--action", "create,remove", "--since", "1d", "--until", time.Now().Format(time.DateOnly))
	o.want(`^$`, "audit", "--until", "1h")
	o.want(`^$`, "audit", "--by", "ann")
	if e := jsonFrom[api.AuditEntry](o, "audit", "--action", "purge", "-n", "1"); e.Outcome != "done" {
		t.Errorf("got %+v", e)
	}
	o.wantFailure("neither an age", "audit", "--since", "yesterday")
	o.wantFailure("expected one of", "audit", "--outcome", "denied")
}

func TestEveryLineOfAJSONLogIsAnObject(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "keelmq.yaml"), []byte("log-format: JSON\nlog-level: debug\n"), 0o600))
	broker := serveIn(t, dir, "--config", "keelmq.yaml", "--http", "127.0.0.1:0").start()
	o := &operator{T: t, http: broker.await(`"msg":"KeelMQ is ready".*"http":"([^"]+)"`)}
	o.want("", "queues", "create", `a"b`)
	broker.await(`"msg":"audit","action":"create","outcome":"done","target":"queue://a\\"b"`)
	locked, mistyped := serveIn(t, dir, "--config", "keelmq.yaml").start(), serveIn(t, dir, "--log-format", "json", "--memory", "much").start()
	for _, p := range []*process{locked, mistyped} {
		p.wantExit(1)
		p.await(`"level":"ERROR","msg":"KeelMQ has failed","error":"\S`)
	}
	broker.stop()
	for line := range strings.Lines(broker.log.String() + locked.log.String() + mistyped.log.String()) {
		var record struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Time == "" || record.Level == "" || record.Msg == "" {
			t.Errorf("%q: %v", line, err)
		}
	}
}
