//go:build interop && linux

package upgrade

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

// The users and policies make the broker store all that format 2 has more fields or other rows for.
const (
	user, password = "app", "secret"
	settings       = `
memory: 96MiB
stomp: "off"
users: [{name: app, password-hash: %q, groups: [all]}]
groups: [{name: all, read: [">", "topic://>"], write: [">", "topic://>"], admin: [">", "topic://>"]}]
policies: [{topic: ">", retain-last: true}]
`
)

func (r release) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(r), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KEELMQ_") })
	cmd.Env = append(cmd.Env, "KEELMQ_USER="+user, "KEELMQ_PASSWORD="+password)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd
}

// run returns the standard output of a command, and its standard error within the error.
func (r release) run(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	out, err := r.command(ctx, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("keelmq %s: %w: %s%s", args[0], err, out, exit.Stderr)
	}
	return string(out), err
}

func (r release) try(args ...string) error {
	_, err := r.run(args...)
	return err
}

// A node is a data directory and its addresses, on which either release can run.
type node struct {
	t                    *testing.T
	name, data, log      string
	openwire, http, peer string
	// args is the command line that serves it.
	args    []string
	process *exec.Cmd
	exited  chan struct{}
}

// A broker is one lone node, or the nodes of a cluster.
type broker struct {
	t     *testing.T
	nodes []*node
}

// newBroker has a node for each letter. None is running yet.
func newBroker(t *testing.T, names string) *broker {
	dir := t.TempDir()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	config := filepath.Join(dir, "keelmq.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, settings, hash), 0o600))
	b := &broker{t: t}
	var list []string
	for name := range strings.SplitSeq(names, "") {
		n := &node{
			t: t, name: name, data: filepath.Join(dir, name), log: filepath.Join(dir, name+".log"),
			openwire: testbroker.ReserveAddr(t), http: testbroker.ReserveAddr(t), peer: testbroker.ReserveAddr(t),
		}
		n.args = []string{"serve", "--config", config, "--data", n.data, "--openwire", n.openwire, "--http", n.http}
		b.nodes, list = append(b.nodes, n), append(list, name+"="+n.peer)
		t.Cleanup(func() {
			if n.stop(syscall.SIGKILL); t.Failed() {
				t.Logf("the log of %s:\n%s", name, n.logged())
			}
		})
	}
	if len(list) > 1 {
		for _, n := range b.nodes {
			n.args = append(n.args, "--node", n.name, "--cluster", strings.Join(list, ","))
		}
	}
	return b
}

// start returns once the node answers.
func (n *node) start(r release) {
	n.t.Helper()
	log, err := os.OpenFile(n.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(n.t, err)
	fmt.Fprintln(log, "starting", r)
	cmd, exited := r.command(context.Background(), n.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	must(n.t, errors.Join(cmd.Start(), log.Close()))
	n.process, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // wantRunning reports an end that the test did not cause
		close(exited)
	}()
	eventually(n.t, func() error {
		n.wantRunning()
		_, err := n.view()
		return err
	})
}

func (n *node) wantRunning() {
	n.t.Helper()
	select {
	case <-n.exited:
		n.t.Fatalf("node %s has stopped by itself: %s", n.name, n.process.ProcessState)
	default:
	}
}

func (n *node) stop(signal syscall.Signal) {
	if n.process != nil {
		_ = n.process.Process.Signal(signal) // it fails only if the process has ended
		<-n.exited
		n.process, n.exited = nil, nil
	}
}

func (n *node) restart(signal syscall.Signal, r release) {
	n.t.Helper()
	n.wantRunning()
	n.stop(signal)
	n.start(r)
}

// freeze returns once all the node's threads stand still. Its connections stay open.
func (n *node) freeze() {
	must(n.t, n.process.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(n.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(n.t, err)
}

func (n *node) thaw() { must(n.t, n.process.Process.Signal(syscall.SIGCONT)) }

func (n *node) wipe() {
	n.stop(syscall.SIGKILL)
	must(n.t, os.RemoveAll(n.data))
}

func (n *node) logged() string {
	text, _ := os.ReadFile(n.log) // a node that never ran has none
	return string(text)
}

// view is the cluster as the node sees it.
func (n *node) view() (api.Cluster, error) {
	client, err := api.NewClient(n.http, api.Options{User: user, Password: password, Timeout: patience})
	must(n.t, err)
	defer client.Close()
	return api.Get[api.Cluster](n.t.Context(), client, "/cluster", nil)
}

func (n *node) awaitProblem(text string) {
	n.t.Helper()
	eventually(n.t, func() error {
		n.wantRunning()
		if view, err := n.view(); err != nil || !strings.Contains(view.Problem, text) {
			return errors.Join(err, fmt.Errorf("the problem of node %s is %q, want %q", n.name, view.Problem, text))
		}
		return nil
	})
}

// settle waits until every node is a voter and has all that the leader had committed.
func (b *broker) settle() {
	b.t.Helper()
	var commit uint64
	eventually(b.t, func() error {
		for _, n := range b.nodes {
			n.wantRunning()
		}
		var ids []string
		var leader api.Cluster
		for _, n := range b.nodes {
			view, err := n.view()
			if err != nil {
				return err
			}
			if ids = append(ids, view.ID); view.Role == "leader" {
				leader = view
			}
		}
		if commit == 0 {
			commit = leader.Commit
		}
		if !slices.EqualFunc(leader.Members, ids, func(m api.Member, id string) bool {
			return m.ID == id && !m.Learner && m.Connected && m.Progress != nil && m.Progress.CaughtUp && m.Progress.Match >= commit
		}) {
			text, err := json.Marshal(leader)
			return errors.Join(err, fmt.Errorf("the nodes have not settled: %s", text))
		}
		return nil
	})
}

// serveThrough makes a node lead, and lets it serve some of every kind of traffic.
func (b *broker) serveThrough(n *node, traffic *traffic) {
	b.t.Helper()
	eventually(b.t, func() error {
		b.settle()
		if err := newer.try("cluster", "transfer", n.name, "--peer", n.peer); err != nil {
			return err
		}
		traffic.awaitProgress()
		if view, err := n.view(); err != nil || view.Role != "leader" {
			return errors.Join(err, fmt.Errorf("node %s has not kept the lead", n.name))
		}
		return nil
	})
}

// backUp repeats the backup if an election gets in its way.
func (n *node) backUp(r release) (file string) {
	n.t.Helper()
	eventually(n.t, func() error {
		file = filepath.Join(n.t.TempDir(), "backup.keelmq")
		return r.try("backup", file, "--http", n.http)
	})
	return file
}

func wantFormat(t *testing.T, format int, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		text, err := os.ReadFile(filepath.Join(n.data, "FORMAT"))
		if err != nil || string(text) != fmt.Sprintf("KeelMQ data format %d\n", format) {
			t.Fatalf("FORMAT of node %s is %q (%v), want format %d", n.name, text, err, format)
		}
	}
}

// fingerprint changes with any name, content or time in a directory.
func fingerprint(t *testing.T, dir string) string {
	var all strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if err == nil && !info.IsDir() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			fmt.Fprintln(&all, path, info.ModTime(), sha256.Sum256(content))
		}
		return err
	}))
	return all.String()
}
