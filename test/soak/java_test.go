//go:build interop && linux

package soak

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// jvm is one process of testdata/Visitors.java, which lasts the whole run.
type jvm struct {
	input   io.Writer
	clients int
	// answers has a channel of errors for each client's number.
	answers sync.Map
}

func startJava(t *testing.T, book *ledger) *jvm {
	var jars []string
	for name := range strings.FieldsSeq("activemq-client geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec hawtbuf slf4j-api slf4j-nop") {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	// A fixed host and port keep Java's id generator from looking up a name and opening a socket.
	java := exec.CommandContext(t.Context(), "java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx256m", "-Dactivemq.idgenerator.hostname=localhost",
		"-Dactivemq.idgenerator.localport=1", "-cp", strings.Join(jars, ":"), "testdata/Visitors.java")
	java.Stderr = os.Stderr
	input, err := java.StdinPipe()
	must(t, err)
	output, err := java.StdoutPipe()
	must(t, err)
	must(t, java.Start())
	j, lines := &jvm{input: input}, bufio.NewScanner(output)
	lines.Buffer(nil, 4<<20)
	if !lines.Scan() {
		t.Fatalf("Java did not start: %v", java.Wait())
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines.Scan() {
			who, text, _ := strings.Cut(lines.Text(), "\t")
			switch answers, ok := j.answers.Load(who); {
			case !ok:
				book.arrived(text)
			case text == "":
				answers.(chan error) <- nil
			default:
				answers.(chan error) <- errors.New(text)
			}
		}
	})
	t.Cleanup(func() {
		reading.Wait()
		_ = java.Wait() // it was killed
	})
	return j
}

type javaClient struct {
	input   io.Writer
	number  string
	answers chan error
}

func (j *jvm) newClient() *javaClient {
	j.clients++
	c := &javaClient{j.input, strconv.Itoa(j.clients), make(chan error, 1)}
	j.answers.Store(c.number, c.answers)
	return c
}

func (c *javaClient) call(words ...string) error {
	if _, err := fmt.Fprintf(c.input, "%s\t%s\n", c.number, strings.Join(words, "\t")); err != nil {
		return err
	}
	select {
	case err := <-c.answers:
		return err
	case <-time.After(patience):
		return errors.New("no answer from Java")
	}
}

func (c *javaClient) connect(_ context.Context, addr, clientID string) error {
	// Without alwaysSyncSend a non-persistent send is not confirmed. Prefetched messages come back often, and are not to be given up.
	return c.call("connect", "tcp://"+addr+"?jms.alwaysSyncSend=true&jms.prefetchPolicy.all=10&jms.redeliveryPolicy.maximumRedeliveries=-1", clientID)
}

func (c *javaClient) send(m message) error { return c.sendAs("send", m) }

func (c *javaClient) sendAs(verb string, m message) error {
	return c.call(verb, m.to, m.body(), m.tag, fmt.Sprint(m.ttl.Milliseconds()), fmt.Sprint(m.delay.Milliseconds()),
		strconv.FormatBool(m.nonPersistent), strconv.FormatBool(m.keyed))
}

func (c *javaClient) transact(commit bool, messages []message) error {
	for _, m := range messages {
		if err := c.sendAs("stage", m); err != nil {
			return err
		}
	}
	if commit {
		return c.call("commit")
	}
	return c.call("rollback")
}

func (c *javaClient) listen(s source) error {
	return c.call("listen", s.from, s.selector(), s.durable, strconv.FormatBool(s.transacted))
}

func (c *javaClient) stopListening() error             { return c.call("stop") }
func (c *javaClient) unsubscribe(durable string) error { return c.call("unsubscribe", durable) }
func (c *javaClient) ask() error                       { return c.call("ask", questions) }
func (c *javaClient) close() error                     { return c.call("close") }
