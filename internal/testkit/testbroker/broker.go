//go:build unix

// Package testbroker runs real brokers as processes for tests, and relays that break the network in
// front of them.
package testbroker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Broker is a process that can be started, killed and frozen, always with the same port and data. Call the methods
// that change the process from one goroutine only.
type Broker struct {
	Name string // "keelmq" or "activemq"
	Addr string // of the OpenWire listener

	command []string
	env     []string
	logFile string
	process *os.Process
	exited  chan struct{}
}

// KeelMQ builds the keelmq command into dir and returns a broker, not yet started, that runs it. flags
// are added to "keelmq serve".
func KeelMQ(dir string, flags ...string) (*Broker, error) {
	binary := filepath.Join(dir, "keelmq")
	build := exec.Command("go", "build", "-o", binary, "github.com/keelmq/keelmq/cmd/keelmq")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as it ships
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", build, err, out)
	}
	addr := FreeAddr()
	return &Broker{
		Name: "keelmq", Addr: addr, logFile: filepath.Join(dir, "keelmq.log"),
		command: append([]string{binary, "serve", "--data", filepath.Join(dir, "keelmq-data"), "--openwire", addr}, flags...),
		env:     []string{"KEELMQ_STOMP=off", "KEELMQ_HTTP=off"},
	}, nil
}

// ActiveMQ returns a broker, not yet started, that runs Debian's ActiveMQ with its data in dir. edits are
// pairs of old and new text for the launcher test/interop/activemq, which holds the configuration.
func ActiveMQ(dir string, edits ...string) (*Broker, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/keelmq/keelmq").Output()
	if err != nil {
		return nil, fmt.Errorf("find the module: %w", err)
	}
	script, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "test", "interop", "activemq"))
	if err != nil {
		return nil, err
	}
	text := string(script)
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			return nil, fmt.Errorf("the launcher does not contain %q", edits[i])
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	launcher := filepath.Join(dir, "activemq")
	if err := os.WriteFile(launcher, []byte(text), 0o600); err != nil {
		return nil, err
	}
	addr := FreeAddr()
	_, port, _ := net.SplitHostPort(addr)
	return &Broker{
		Name: "activemq", Addr: addr, logFile: filepath.Join(dir, "activemq.log"),
		command: []string{"bash", launcher, filepath.Join(dir, "activemq-data"), port, "0"},
		// With smaller regions, each message of 1 MiB takes two and a backlog exhausts the heap.
		env: []string{"JAVA_TOOL_OPTIONS=-XX:+UseG1GC -XX:G1HeapRegionSize=16m"},
	}, nil
}

// URL returns the broker's tcp:// URL.
func (b *Broker) URL() string { return "tcp://" + b.Addr }

// Start runs the broker and waits until it answers. If it is running, Start only thaws it.
func (b *Broker) Start() error {
	if b.process != nil {
		return b.Thaw()
	}
	log, err := os.OpenFile(b.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(b.command[0], b.command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), b.env...), log, log, DieWithParent()
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan struct{})
	b.process, b.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the process usually ends by being killed, and Start reports an early exit
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for !b.answers(ctx) {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		b.Kill()
		return fmt.Errorf("%s did not start:\n%s", b.Name, b.Log())
	}
	return nil
}

func (b *Broker) answers(ctx context.Context) bool {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", b.Addr)
	if err != nil {
		return false
	}
	defer hangUp(c)
	defer context.AfterFunc(ctx, func() { hangUp(c) })()
	offer, err := openwire.AppendOffer(nil, openwire.DefaultOffer())
	if err == nil {
		_, err = c.Write(offer)
	}
	if err == nil {
		_, err = openwire.NewDecoder(c, 1<<16).ReadOffer()
	}
	return err == nil
}

// Kill ends the broker with SIGKILL, if it is running, and waits until it has gone.
func (b *Broker) Kill() {
	if b.process != nil {
		_ = b.process.Kill() // fails only if it has already exited
		<-b.exited
		b.process = nil
	}
}

// Freeze stops the broker with SIGSTOP, and returns once all its threads have stopped. The operating system still
// accepts connections to its port.
func (b *Broker) Freeze() error {
	if err := b.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	// The signal takes effect later. wait4 reports the stop once the last thread has stopped.
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(b.process.Pid, &status, syscall.WUNTRACED, nil); err != nil {
		return err
	}
	if !status.Stopped() {
		return fmt.Errorf("%s exited instead of stopping", b.Name)
	}
	return nil
}

// Thaw undoes Freeze.
func (b *Broker) Thaw() error { return b.process.Signal(syscall.SIGCONT) }

// Log returns what the broker has printed.
func (b *Broker) Log() string {
	log, err := os.ReadFile(b.logFile)
	if err != nil {
		return err.Error()
	}
	return string(log)
}
