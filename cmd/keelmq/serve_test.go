//go:build unix

package main

import (
	"bytes"
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

func TestServeNeedsNoSettingsAndStopsCleanlyOnASignal(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			broker := serveIn(t, dir).start()
			broker.await(`data=\S*` + regexp.QuoteMeta(filepath.Join(filepath.Base(dir), "keelmq-data")))
			sendAll(t, broker.client(), "a", "b")
			must(t, broker.Process.Signal(signal))
			broker.wantExit(0)
			broker.await(`\A.*KeelMQ is ready.*\n(.*level=INFO.*\n)*.*KeelMQ has stopped.*\n\z`)

			client := serveIn(t, dir).start().client()
			wantQueued(t, client, "a", "b")
			must(t, client.Receive(soon(t), orders, func(_ context.Context, m *keelmq.Message) error {
				if m.Redelivered {
					t.Error("a message that nobody had seen is flagged, as after a crash")
				}
				return nil
			}))
		})
	}
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "k.yaml"), []byte("memory: 64M\n"), 0o600))
	for want, broker := range map[string]*process{
		"64MiB": serveIn(t, dir).with("KEELMQ_CONFIG=k.yaml", "KEELMQ_MEMORY="),
		"65MiB": serveIn(t, dir, "--config", "k.yaml").with("KEELMQ_CONFIG=missing", "KEELMQ_MEMORY=65 mb"),
		"66MiB": serveIn(t, dir, "--config", "k.yaml", "--memory", "66Mi").with("KEELMQ_MEMORY=65 mb"),
	} {
		if got := broker.start().await(`memory=(\S+)\s`); got != want {
			t.Errorf("%v: memory is %s, want %s", broker.Args, got, want)
		}
		broker.stop()
	}
}

func TestAFailureToStartIsOneLineThatSaysWhatToDo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := serveIn(t, dir).start()
	must(t, os.WriteFile(filepath.Join(dir, "k.yaml"), []byte("\nmemroy: 1G\n"), 0o600))

	serveIn(t, t.TempDir(), "--openwire", first.address()).wantRefusal(`already in use: stop the program .* --openwire`)
	serveIn(t, dir).wantRefusal(`in use by another broker: stop that one`)
	serveIn(t, dir, "--config", "k.yaml").wantRefusal(`k.yaml:2: .*did you mean "memory"`)
	serveIn(t, dir, "--config", "missing.yaml").wantRefusal(`missing.yaml: no such file`)
	serveIn(t, dir, "--watchdog-timeout", "5").wantRefusal(`--watchdog-timeout: .*add a unit`)
	serveIn(t, dir).with("KEELMQ_MEMORY=much").wantRefusal(`KEELMQ_MEMORY: "much" is not a size`)
	serveIn(t, dir, "--memroy", "1G").wantRefusal(`unknown flag: --memroy`)
	sendAll(t, first.client(), "the first broker is unharmed")

	first.stop()
	must(t, os.WriteFile(filepath.Join(dir, "keelmq-data", "FORMAT"), []byte("KeelMQ data format 999\n"), 0o600))
	serveIn(t, dir).wantRefusal(`format 999 .* run the newer KeelMQ`)
}

// crashAndFlip kills a broker that has confirmed three messages, and flips a bit of one in its journal.
func crashAndFlip(t *testing.T, victim string) (dir, file string) {
	for {
		dir = t.TempDir()
		broker := serveIn(t, dir).start()
		client, start := broker.client(), time.Now()
		sendAll(t, client, "the first", "the second", "the third")
		broker.kill()
		// After two quiet seconds the store has its own copy, and the journal no longer matters.
		if time.Since(start) < time.Second {
			break
		}
	}
	files, err := filepath.Glob(filepath.Join(dir, "keelmq-data", "journal", "*.seg"))
	must(t, err)
	file = files[len(files)-1]
	data, err := os.ReadFile(file)
	must(t, err)
	at := bytes.Index(data, []byte(victim))
	if at < 0 {
		t.Fatalf("%q is not in %s", victim, file)
	}
	data[at] ^= 1
	must(t, os.WriteFile(file, data, 0o600))
	return dir, file
}

func TestATornTailIsCutAtStart(t *testing.T) {
	t.Parallel()
	dir, file := crashAndFlip(t, "the third")
	// A write that a power cut has torn was never synced, so no high-water mark covers it.
	must(t, os.Remove(filepath.Join(filepath.Dir(file), "0000000000000000.highwater")))
	broker := serveIn(t, dir).start()
	broker.await(`cut the journal's last write.*` + filepath.Base(file))
	sendAll(t, broker.client(), "the fourth")
	wantQueued(t, broker.client(), "the first", "the second", "the fourth")
}

func TestADamagedHighWaterMarkIsReportedAndWrittenAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	data := filepath.Join(dir, "keelmq-data")
	broker := serveIn(t, dir).start()
	sendAll(t, broker.client(), "the first")
	broker.kill()
	must(t, os.WriteFile(filepath.Join(data, "journal", "0000000000000000.highwater"), []byte("junk"), 0o600))
	out, err := runCommand(t.Context(), "check", data)
	must(t, err)
	wantText(t, out, "high-water mark is damaged", "1 message intact")

	broker = serveIn(t, dir).start()
	broker.await(`WARN.*high-water mark is damaged.*0\.highwater`)
	wantQueued(t, broker.client(), "the first")
	broker.kill()
	if out, err = runCommand(t.Context(), "check", data); err != nil || strings.Contains(out, "high-water") {
		t.Errorf("after a start, check gave %v and\n%s", err, out)
	}
}

func TestDamageToSyncedDataStopsTheStart(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"the second", "the third"} {
		dir, file := crashAndFlip(t, victim)
		for range 2 { // a refusal mends nothing
			serveIn(t, dir).wantRefusal(filepath.Base(file) + ` is damaged at offset [1-9]\d* .*restore.*--salvage`)
		}
	}
}

// systemd listens as the service manager does.
type systemd struct {
	t      *testing.T
	socket net.PacketConn
}

func newSystemd(t *testing.T) systemd {
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long for the name of a socket
	must(t, err)
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "notify"))
	must(t, err)
	t.Cleanup(func() { socket.Close(); must(t, os.RemoveAll(dir)) })
	return systemd{t, socket}
}

func (s systemd) variables() []string {
	return []string{"NOTIFY_SOCKET=" + s.socket.LocalAddr().String(), "WATCHDOG_USEC=150000"}
}

// next returns "" if nothing comes in time.
func (s systemd) next(wait time.Duration) string {
	must(s.t, s.socket.SetReadDeadline(time.Now().Add(wait)))
	report := make([]byte, 100)
	n, _, _ := s.socket.ReadFrom(report)
	return string(report[:max(n, 0)])
}

func (s systemd) want(reports ...string) {
	s.t.Helper()
	for _, want := range reports {
		if got := s.next(patience); got != want {
			s.t.Fatalf("systemd was told %q, want %q", got, want)
		}
	}
}

func TestServeReportsToSystemd(t *testing.T) {
	t.Parallel()
	manager := newSystemd(t)
	broker := serveIn(t, t.TempDir()).with(manager.variables()...).start()
	manager.want("READY=1", "WATCHDOG=1", "WATCHDOG=1")
	must(t, broker.Process.Signal(syscall.SIGTERM))
	last := "WATCHDOG=1"
	for last == "WATCHDOG=1" {
		last = manager.next(patience)
	}
	if broker.wantExit(0); last != "STOPPING=1" {
		t.Errorf("the last report was %q", last)
	}
}

func TestAHashedPasswordLetsItsUserIn(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	hashOf := func(input string) *process {
		p := newProcess(t, self, "hash-password")
		p.Stdin, p.Stdout = strings.NewReader(input), &p.log
		return p
	}
	hashOf("\n").wantRefusal("the password is empty")
	hashOf("one\ntwo\n").wantRefusal("on one line")
	newProcess(t, self, "hash-password", "secret").wantRefusal("at the prompt")

	dir, hash := t.TempDir(), hashOf("\uFEFF sé cret\r\n").start().await(`\A(\S+)\n`)
	must(t, os.WriteFile(filepath.Join(dir, "k.yaml"), []byte("users:\n- name: ann\n  password-hash: "+hash), 0o600))
	client, err := keelmq.New("tcp://"+serveIn(t, dir, "--config", "k.yaml").start().address(), keelmq.WithCredentials("ann", " sé cret"))
	must(t, err)
	defer client.Close()
	must(t, client.Ping(soon(t)))
}
