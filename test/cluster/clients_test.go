//go:build interop && linux

package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

// clients is a Java process and Go clients, and the record of what they do.
type clients struct {
	t   testing.TB
	url string
	// ctx ends with the test, and sending when the producers are to stop.
	ctx, sending context.Context
	stopSending  context.CancelFunc
	running      sync.WaitGroup
	java         *exec.Cmd
	javaInput    io.Writer

	mu sync.Mutex
	history
	sends map[string][]timedSend
	// producing is the producers that have not stopped, and ends the end marks seen in each place.
	producing map[string]bool
	ends      map[string]int
	// events counts Java's other lines.
	events map[string]int
}

type timedSend struct{ began, ended time.Time }

// endMark is the body that follows a run's last message.
const endMark = "end"

var padding = " " + strings.Repeat(".", 1000)

func newClients(t testing.TB, url string) *clients {
	c := &clients{
		t: t, url: url, sends: map[string][]timedSend{}, producing: map[string]bool{}, ends: map[string]int{}, events: map[string]int{},
		history: history{routes: map[string][]string{}, outcomes: map[string][]outcome{}, places: map[string]*place{}},
	}
	c.ctx = t.Context()
	c.sending, c.stopSending = context.WithCancel(c.ctx)
	t.Cleanup(func() {
		if c.java != nil {
			endProcess(c.java)
		}
		c.running.Wait()
	})
	return c
}

func (c *clients) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// await waits until why, which is called under the lock, returns "".
func (c *clients) await(why func() string) {
	c.t.Helper()
	eventually(c.t, func() (reason string) {
		c.locked(func() { reason = why() })
		return reason
	})
}

func (c *clients) noteSend(producer string, o outcome, began, ended time.Time) {
	c.locked(func() {
		c.outcomes[producer] = append(c.outcomes[producer], o)
		c.sends[producer] = append(c.sends[producer], timedSend{began, ended})
	})
}

func (c *clients) noteDelivery(name, body string, redelivered bool) {
	c.locked(func() {
		if body == endMark {
			c.ends[name]++
		} else {
			c.places[name].seen = append(c.places[name].seen, sighting{c.labelOf(body), redelivered})
		}
	})
}

func (c *clients) labelOf(body string) (l label) {
	if _, err := fmt.Sscan(body, &l.producer, &l.number, &l.part); err != nil || strings.TrimSuffix(body, padding) != l.String() {
		c.t.Errorf("a body is damaged: %.100q", body)
	}
	return l
}

// tellJava starts a task of testdata/Client.java.
func (c *clients) tellJava(format string, args ...any) {
	if c.java == nil {
		c.startJava()
	}
	_, err := fmt.Fprintf(c.javaInput, format+"\n", args...)
	must(c.t, err)
}

func (c *clients) startJava() {
	c.java = child("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx256m", "-Dactivemq.idgenerator.hostname=localhost",
		"-Dactivemq.idgenerator.localport=1", "-cp", tool("")+":"+classPath(), "Client", c.url)
	log, err := os.Create(filepath.Join(c.t.TempDir(), "java.log"))
	must(c.t, err)
	defer log.Close()
	c.java.Stderr = log
	c.javaInput, err = c.java.StdinPipe()
	must(c.t, err)
	output, err := c.java.StdoutPipe()
	must(c.t, err)
	must(c.t, c.java.Start())
	c.running.Go(func() {
		for lines := bufio.NewReader(output); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				if c.ctx.Err() == nil {
					c.t.Error("Java has ended before the test")
				}
				return
			}
			c.hearJava(strings.TrimSpace(line))
		}
	})
	c.t.Cleanup(func() {
		if text, _ := os.ReadFile(log.Name()); c.t.Failed() {
			c.t.Logf("the end of Java's log:\n%s", text[max(0, len(text)-4000):])
		}
	})
}

func (c *clients) hearJava(line string) {
	switch words := strings.Fields(line); words[0] {
	case "sent":
		var began, ended int64
		if _, err := fmt.Sscan(words[3]+" "+words[4], &began, &ended); err != nil {
			c.t.Errorf("Java said %q: %v", line, err)
		}
		c.noteSend(words[1], outcome(words[2]), time.UnixMicro(began), time.UnixMicro(ended))
	case "got":
		c.noteDelivery(words[1], strings.Join(words[3:], " "), words[2] == "true")
	case "stopped":
		c.locked(func() { delete(c.producing, words[1]) })
	case "failed":
		c.t.Errorf("Java %s", line)
	default:
		c.locked(func() { c.events[line]++ })
	}
}

// expect records where a producer's parts will end up.
func (c *clients) expect(producer string, route ...string) {
	c.locked(func() { c.routes[producer], c.producing[producer] = route, true })
}

// javaSends starts numbered sends to one queue, or transactions over several.
func (c *clients) javaSends(producer string, pause time.Duration, queues ...string) {
	c.expect(producer, queues...)
	c.tellJava("send %s %d %s", producer, pause.Milliseconds(), strings.Join(queues, " "))
}

func (c *clients) newGoClient(options string) *keelmq.Client {
	client, err := keelmq.New(c.url+options, keelmq.WithLogger(slog.New(slog.DiscardHandler)))
	must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() }) // the run has been judged
	return client
}

// goLoop numbers the calls of send, which is given the body of each part.
func (c *clients) goLoop(producer string, pause time.Duration, send func(part func(int) *keelmq.Message) error) {
	c.running.Go(func() {
		defer c.locked(func() { delete(c.producing, producer) })
		for number := 0; c.sending.Err() == nil; number++ {
			began, result := time.Now(), confirmed
			err := send(func(part int) *keelmq.Message { return keelmq.Text(label{producer, number, part}.String() + padding) })
			if errors.Is(err, keelmq.ErrOutcomeUnknown) {
				result = unknown
			} else if err != nil {
				result = refused
			}
			c.noteSend(producer, result, began, time.Now())
			time.Sleep(pause)
		}
	})
}

// goSends is javaSends for the Go client.
func (c *clients) goSends(producer string, pause time.Duration, queues ...string) {
	c.expect(producer, queues...)
	client := c.newGoClient("")
	c.goLoop(producer, pause, func(part func(int) *keelmq.Message) error {
		if len(queues) == 1 {
			return client.Send(c.ctx, keelmq.Queue(queues[0]), part(0))
		}
		return client.Transact(c.ctx, func(ctx context.Context, tx *keelmq.Tx) error {
			for i, queue := range queues {
				if err := tx.Send(ctx, keelmq.Queue(queue), part(i)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (c *clients) keep(name string, p *place) { c.locked(func() { c.places[name] = p }) }

func (c *clients) goConsumes(client *keelmq.Client, from keelmq.Destination, options ...keelmq.ConsumeOption) {
	subscribed := make(chan struct{})
	options = append(options, keelmq.OnSubscribed(sync.OnceFunc(func() { close(subscribed) })))
	c.running.Go(func() {
		if err := client.Consume(c.ctx, from, func(_ context.Context, m *keelmq.Message) error {
			c.noteDelivery(from.Name(), m.Text(), m.Redelivered)
			return nil
		}, options...); err != nil && c.ctx.Err() == nil {
			c.t.Errorf("consume %s: %v", from, err)
		}
	})
	select {
	case <-subscribed:
	case <-time.After(patience):
		c.t.Fatalf("no subscription to %s", from)
	}
}

// firstConfirmed returns when the first of a producer's sends that began after since was confirmed. The caller holds the lock.
func (c *clients) firstConfirmed(producer string, since time.Time) (time.Time, bool) {
	sends := c.sends[producer]
	i, _ := slices.BinarySearchFunc(sends, since, func(s timedSend, t time.Time) int { return s.began.Compare(t) })
	for ; i < len(sends); i++ {
		if c.outcomes[producer][i] == confirmed {
			return sends[i].ended, true
		}
	}
	return time.Time{}, false
}

// awaitService waits until every producer has had a send confirmed that began after this call.
func (c *clients) awaitService() {
	c.t.Helper()
	since := time.Now()
	c.await(func() string {
		for producer := range c.producing {
			if _, ok := c.firstConfirmed(producer, since); !ok {
				return fmt.Sprintf("nothing is confirmed to %s", producer)
			}
		}
		return ""
	})
}

func (c *clients) stopProducers() {
	c.t.Helper()
	if c.stopSending(); c.java != nil {
		c.tellJava("stop")
	}
	c.await(func() string { return unless(len(c.producing) == 0, "%v have not stopped", c.producing) })
}

// browse returns what a queue holds, once that includes so many end marks.
func (c *clients) browse(client *keelmq.Client, queue string, ends int) (seen []sighting) {
	c.t.Helper()
	eventually(c.t, func() string {
		found := 0
		seen = nil
		for m, err := range client.Browse(c.ctx, keelmq.Queue(queue)) {
			if err != nil {
				return err.Error()
			}
			if m.Text() == endMark {
				found++
			} else {
				seen = append(seen, sighting{label: c.labelOf(m.Text())})
			}
		}
		return unless(found >= ends, "queue %s has %d of %d end marks after %d messages", queue, found, ends, len(seen))
	})
	return seen
}
