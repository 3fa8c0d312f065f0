//go:build interop && linux

package platform

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
	_ "github.com/keelmq/keelmq/server" // so that a change to the broker is not hidden by go test's cache
)

// cluster is three processes with TLS on every port, which share one file of settings.
type cluster struct {
	t            *testing.T
	dir, program string
	ca           *testcert.Cert
	nodes        []*node
}

type node struct {
	name, openWire, http, peer string
	process                    *exec.Cmd
}

func startCluster(t *testing.T, settings, secret string) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), ca: testcert.Authority(t)}
	c.program = filepath.Join(c.dir, "keelmq")
	build := exec.Command("go", "build", "-o", c.program, "../../cmd/keelmq")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var members []string
	for _, name := range []string{"a", "b", "c"} {
		n := &node{name: name, openWire: testbroker.ReserveAddr(t), http: testbroker.ReserveAddr(t), peer: testbroker.ReserveAddr(t)}
		c.nodes, members = append(c.nodes, n), append(members, name+"="+n.peer)
	}
	file := c.write("keelmq.yaml", settings)
	for _, n := range c.nodes {
		own := c.ca.Issue(t, n.name)
		n.process = exec.Command(c.program, "serve", "--config", file, "--data", filepath.Join(c.dir, n.name), "--node", n.name,
			"--cluster", strings.Join(members, ","), "--cluster-secret-file", c.write(n.name+".secret", secret),
			"--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--openwire", n.openWire, "--http", n.http, "--stomp", "off", "--log-format", "json")
		log, err := os.Create(filepath.Join(c.dir, n.name+".log"))
		must(t, err)
		n.process.SysProcAttr, n.process.Stderr = testbroker.DieWithParent(), log
		must(t, n.process.Start())
		must(t, log.Close())
		t.Cleanup(func() {
			if n.kill(); t.Failed() {
				t.Logf("the log of node %s:\n%s", n.name, c.log(n))
			}
		})
	}
	return c
}

func (n *node) kill() {
	if n.process.ProcessState == nil {
		_ = n.process.Process.Kill() // it may have gone already
		_ = n.process.Wait()         // it was killed
	}
}

func (c *cluster) log(n *node) string {
	log, err := os.ReadFile(filepath.Join(c.dir, n.name+".log"))
	must(c.t, err)
	return string(log)
}

// write replaces a file at once, and returns its path.
func (c *cluster) write(name, text string) string {
	path := filepath.Join(c.dir, name)
	must(c.t, os.WriteFile(path+".new", []byte(text), 0o600))
	must(c.t, os.Rename(path+".new", path))
	return path
}

func (c *cluster) url() string {
	var urls []string
	for _, n := range c.nodes {
		urls = append(urls, "ssl://"+n.openWire)
	}
	return "failover:(" + strings.Join(urls, ",") + ")"
}

type login struct{ user, password string }

// try runs a command against a node that is alive, and returns all that it printed.
func (c *cluster) try(who login, args ...string) (string, error) {
	alive := c.nodes[0]
	if alive.process.ProcessState != nil {
		alive = c.nodes[1]
	}
	cmd := exec.Command(c.program, args...)
	cmd.Env = append(os.Environ(), "KEELMQ_USER="+who.user, "KEELMQ_PASSWORD="+who.password, "KEELMQ_CA="+c.ca.CertFile,
		"KEELMQ_HTTP=https://"+alive.http, "KEELMQ_URL="+c.url())
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// run requires the command to succeed, and to print want.
func (c *cluster) run(who login, want string, args ...string) string {
	c.t.Helper()
	out, err := c.try(who, args...)
	if err != nil || !strings.Contains(out, want) {
		c.t.Fatalf("%s ran %q, and got %v, but not %q:\n%s", who.user, args, err, want, out)
	}
	return out
}

// refuse requires the command to fail, and to print want.
func (c *cluster) refuse(who login, want string, args ...string) {
	c.t.Helper()
	if out, err := c.try(who, args...); err == nil || !strings.Contains(out, want) {
		c.t.Fatalf("%s ran %q, and got %v, but no refusal with %q:\n%s", who.user, args, err, want, out)
	}
}

// leader asks with a secret, and waits until there is a leader that is alive.
func (c *cluster) leader(secret string) (leader *node) {
	file := c.write("asking.secret", secret)
	eventually(c.t, "there is a leader", func() bool {
		for _, n := range c.nodes {
			var status struct{ Leader string }
			out, err := c.try(login{}, "cluster", "status", "--json", "--peer", n.peer, "--cluster-secret-file", file, "--timeout", "1s")
			if err == nil && json.Unmarshal([]byte(out), &status) == nil && status.Leader == n.name {
				leader = n
			}
		}
		return leader != nil
	})
	return leader
}

// setSecrets rewrites each node's file of secrets, and waits until every node has read it.
func (c *cluster) setSecrets(secrets ...string) {
	for _, n := range c.nodes {
		reloads := func() int { return strings.Count(c.log(n), "reloaded the cluster's secret") }
		before := reloads()
		c.write(n.name+".secret", strings.Join(secrets, "\n---\n"))
		eventually(c.t, fmt.Sprintf("node %s reads its secrets", n.name), func() bool { return reloads() > before })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it does not happen that %s", what)
		}
	}
}
