//go:build unix

package main

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

const (
	patience = 2 * time.Minute
	// asMain makes the test binary be the command. It is not a KEELMQ_ variable, which "cluster local" would keep from its nodes.
	asMain = "TEST_AS_KEELMQ"
)

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// A transcript is what a process has printed so far.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (r *transcript) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(p)
}

func (r *transcript) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// A process is killed, with its children, when its test ends.
type process struct {
	*exec.Cmd
	t      *testing.T
	log    transcript
	exited chan struct{}
}

func newProcess(t *testing.T, name string, args ...string) *process {
	p := &process{Cmd: exec.Command(name, args...), t: t, exited: make(chan struct{})}
	p.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "KEELMQ_") || strings.HasPrefix(v, "NOTIFY_SOCKET=") || strings.HasPrefix(v, "WATCHDOG_")
	})
	p.Env = append(p.Env, asMain+"=1", "GORACE=atexit_sleep_ms=0")
	p.Stderr, p.SysProcAttr = &p.log, &syscall.SysProcAttr{Setpgid: true}
	return p
}

// serveIn returns "keelmq serve" with dir as its working directory and one listener, on a free port.
func serveIn(t *testing.T, dir string, flags ...string) *process {
	self, err := os.Executable()
	must(t, err)
	p := newProcess(t, self, append([]string{"serve"}, flags...)...)
	p.Dir, p.Env = dir, append(p.Env, "KEELMQ_OPENWIRE=127.0.0.1:0", "KEELMQ_STOMP=off", "KEELMQ_HTTP=off")
	return p
}

func (p *process) with(variables ...string) *process {
	p.Env = append(p.Env, variables...)
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	must(p.t, p.Start())
	go func() {
		_ = p.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	p.t.Cleanup(p.kill)
	return p
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // it may just have exited
	}
	<-p.exited
}

// await waits until the log matches, and returns the last group of the match.
func (p *process) await(pattern string) string {
	p.t.Helper()
	re, poll := regexp.MustCompile(pattern), time.Tick(5*time.Millisecond)
	for deadline := time.Now().Add(patience); ; <-poll {
		running := p.running()
		if m := re.FindStringSubmatch(p.log.String()); m != nil {
			return m[len(m)-1]
		}
		if !running || time.Now().After(deadline) {
			p.t.Fatalf("no %q in\n%.5000s", pattern, &p.log)
		}
	}
}

func (p *process) address() string {
	p.t.Helper()
	return p.await(`KeelMQ is ready.* openwire=(\S+) `)
}

func (p *process) client() *keelmq.Client {
	p.t.Helper()
	return clientOf(p.t, p.address())
}

func clientOf(t *testing.T, address string) *keelmq.Client {
	client, err := keelmq.New("tcp://"+address+"?jms.closeTimeout=500", keelmq.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func (p *process) wantExit(status int) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("still running:\n%.5000s", &p.log)
	}
	if p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v, want status %d:\n%.5000s", p.ProcessState, status, &p.log)
	}
}

func (p *process) stop() {
	p.t.Helper()
	must(p.t, p.Process.Signal(syscall.SIGTERM))
	p.wantExit(0)
}

// wantRefusal runs the process, which must print one line and fail.
func (p *process) wantRefusal(pattern string) {
	p.t.Helper()
	p.start().wantExit(1)
	p.await(`\Akeelmq: .*` + pattern + `.*\n\z`)
}

var orders = keelmq.Queue("orders")

func sendAll(t *testing.T, client *keelmq.Client, texts ...string) {
	t.Helper()
	for _, text := range texts {
		must(t, client.Send(soon(t), orders, keelmq.Text(text)))
	}
}

func queuedTexts(t *testing.T, client *keelmq.Client) (texts []string) {
	t.Helper()
	for m, err := range client.Browse(soon(t), orders) {
		must(t, err)
		texts = append(texts, m.Text())
	}
	return texts
}

func wantQueued(t *testing.T, client *keelmq.Client, want ...string) {
	t.Helper()
	if got := queuedTexts(t, client); !slices.Equal(got, want) {
		t.Errorf("the queue holds %.20q, want %.20q", got, want)
	}
}
