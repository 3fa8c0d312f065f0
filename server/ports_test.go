package server

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

// greetings has the first bytes of a client of each protocol.
var greetings = map[string]string{
	"OpenWire":   "\x00\x00\x01\x50\x01ActiveMQ\x00\x00\x00\x0c",
	"STOMP":      "CONNECT\naccept-version:1.2\n\n\x00",
	"AMQP":       "AMQP\x03\x01\x00\x00",
	"AMQP 0-9-1": "AMQP\x00\x00\x09\x01",
	"MQTT":       "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01c",
	"HTTP":       "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
	"TLS":        "\x16\x03\x01\x00\x05\x01\x00\x00\x01\x03",
}

type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func TestClientOnTheWrongPortIsNamedOnce(t *testing.T) {
	own := testcert.Authority(t).Issue(t, "localhost")
	for _, port := range []string{"OpenWire", "STOMP", "AMQP", "MQTT", "WebSocket", "HTTP"} {
		t.Run(port, func(t *testing.T) {
			t.Parallel()
			cfg := configure(t, fmt.Sprintf("memory: 64MiB\nlisteners:\n- {name: plain, protocol: %s, address: '127.0.0.1:0'}\n"+
				"- {name: secure, protocol: %[1]s, address: '127.0.0.1:0', tls: {cert: %[2]q, key: %[3]q}}", port, own.CertFile, own.KeyFile))
			var log sharedLog
			cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
			s := mustStart(t, cfg)
			var lines []string
			visit := func(listener, speaks, wanted string) {
				for range 2 {
					socket, err := net.Dial("tcp", s.Addr(listener))
					must(t, err)
					must(t, socket.SetDeadline(time.Now().Add(patience)))
					_, err = io.WriteString(socket, greetings[speaks])
					must(t, err)
					_ = socket.(*net.TCPConn).CloseWrite() // the broker may have hung up
					_, _ = io.Copy(io.Discard, socket)
					socket.Close()
				}
				lines = append(lines, "the peer speaks "+speaks+", not "+wanted+":")
			}
			for speaks := range greetings {
				if speaks != port && (speaks != "HTTP" || port != "WebSocket") {
					visit("plain", speaks, port)
				}
				if speaks != "TLS" && speaks != "AMQP 0-9-1" { // TLS reads too few bytes to tell the version
					visit("secure", speaks, port+" over TLS")
				}
			}
			for ctx := soon(t); ctx.Err() == nil && log.count("the peer speaks") < len(lines); {
				time.Sleep(10 * time.Millisecond)
			}
			must(t, s.Close())
			for _, line := range lines {
				if count := log.count(line); count != 1 {
					t.Errorf("the log says %q %d times:\n%s", line, count, &log.text)
				}
			}
		})
	}
}

func TestClientsNeverTakeAllOpenFiles(t *testing.T) {
	for _, c := range []struct {
		set, files, want int
		limitedBy        string
	}{{0, 1024, 768, "open files"}, {0, 524288, 522088, "open files"}, {500, 1024, 500, ""}, {100_000, 20_000, 17_800, "open files"}} {
		limit, limitedBy := connectionLimit(&config.Config{Limits: config.Limits{Connections: config.Count(c.set)}}, c.files)
		if limit != c.want || !strings.Contains(limitedBy, c.limitedBy) || c.limitedBy == "" && limitedBy != "" {
			t.Errorf("%+v gave %d, limited by %q", c, limit, limitedBy)
		}
	}
}
