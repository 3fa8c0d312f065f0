//go:build unix

package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

var secretHash = sync.OnceValue(func() string {
	hash, _ := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	return string(hash)
})

// withUsers returns live settings with root, who may change them, and with applications that may do everything else.
func withUsers(names ...string) string {
	text := `groups:
  - {name: apps, read: &all [">", topic://>], write: *all, admin: *all}
  - {name: platform, broker: [settings, audit]}
users:
  - {name: root, password-hash: HASH, groups: [apps, platform]}
`
	for _, name := range names {
		text += "  - {name: " + name + ", password-hash: HASH, groups: apps}\n"
	}
	return strings.ReplaceAll(text, "HASH", secretHash())
}

func (o *operator) save(name, text string) string {
	path := filepath.Join(o.dir, name)
	must(o.T, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// as returns the same operator with a login.
func (o *operator) as(user string) *operator {
	return &operator{T: o.T, dir: o.dir, broker: o.broker, http: user + ":secret@" + o.http}
}

func (o *operator) apply(text string) {
	o.Helper()
	o.as("root").want(`Applied version \d+\.\n$`, "config", "apply", o.save("applied.yaml", text), "--yes")
}

// hangUp edits the broker's file and sends SIGHUP. It waits for one more line with the text in the log.
func (o *operator) hangUp(file, logged string) {
	o.Helper()
	before := strings.Count(o.broker.log.String(), logged)
	o.save("keelmq.yaml", file)
	must(o.T, o.broker.Process.Signal(syscall.SIGHUP))
	o.until("the log says "+logged, func() bool { return strings.Count(o.broker.log.String(), logged) > before })
}

const reloaded = "the file of settings was read again"

// wantUsers checks who, besides root, is in the settings in force.
func (o *operator) wantUsers(want ...string) {
	o.Helper()
	var got []string
	for line := range strings.Lines(o.as("root").want("", "config", "show")) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "- name: "); ok && !slices.Contains([]string{"root", "apps", "platform"}, name) {
			got = append(got, name)
		}
	}
	if !slices.Equal(got, want) {
		o.Fatalf("the users are %q, want %q\n%s", got, want, &o.broker.log)
	}
}

func (o *operator) metrics() string { return metricsOf(o.T, "root:secret@"+o.http) }

func TestApplyShowsTheDifferenceAndKeepsAHistory(t *testing.T) {
	t.Parallel()
	o := newOperator(t, withUsers("eve"))
	root := o.as("root")
	next := o.save("next.yaml", withUsers("ann")+"policies: [{queue: orders, max-messages: 1, full-timeout: 1ms}]")

	o.as("eve").wantFailure("settings", "config", "apply", next, "--yes")
	o.as("eve").wantFailure("settings", "config", "show")
	root.wantFailure("add --yes", "config", "apply", next)
	root.wantFailure("version 1 is in force", "config", "apply", next, "--yes", "--if-version", "7")
	root.wantFailure("bad.yaml:1: policies: unknown key", "config", "apply", o.save("bad.yaml", "policies: [{queue: a, max-byte: 1}]"), "--yes")
	root.wantFailure(`user ann: users: there is no group "apps"`, "config", "apply", "--yes",
		o.save("bad.yaml", "users: [{name: ann, groups: apps, password-hash: "+secretHash()+"}]"))
	root.wantFailure("nobody could change the settings", "config", "apply", o.save("bad.yaml", strings.Replace(withUsers(), ", platform]", "]", 1)), "--yes")
	const difference = `^- user eve\n\+ user ann\n    groups: \[apps\]\n    password-hash: set\n\+ policy for queue orders\n    full-timeout: 1ms\n    max-messages: 1\n`
	root.want(difference+"Nothing was changed", "config", "apply", next, "--dry-run")
	o.wantUsers("eve")

	root.want(difference+`Applied version 2\.\n$`, "config", "apply", next, "--yes", "--comment", "ticket 7")
	root.want(`^Version 2 has these settings already`, "config", "apply", next)
	o.as("eve").wantFailure("KEELMQ_PASSWORD", "queues")
	ann := clientOf(t, "ann:secret@"+o.broker.address())
	sendAll(t, ann, "first")
	if err := ann.Send(soon(t), orders, keelmq.Text("second")); err == nil {
		t.Error("the new quota does not hold")
	}

	if shown := root.want(`^# version 2\nusers:\n`, "config", "show"); strings.Contains(shown, secretHash()) {
		t.Errorf("it shows a hash:\n%s", shown)
	} else {
		root.wantFailure("--hashes", "config", "apply", o.save("shown.yaml", shown), "--yes")
	}
	root.want("already", "config", "apply", o.save("shown.yaml", root.want("", "config", "show", "--hashes")))
	root.want(`name: eve`, "config", "show", "--version", "1")
	root.wantFailure("version 9 does not exist", "config", "show", "--version", "9")
	root.want(`Applied version 3`, "config", "apply", "--version", "1", "--yes")
	root.want(`\n3 .* root .*\n2 .* root +ticket 7 +removed user eve; added user ann; added policy for queue orders\n1 .* the file of localhost `, "config", "history")
	o.wantUsers("eve")
	root.want(`root.*settings.*version 2.*removed user eve`, "audit")
}

func TestAStaleFileUndoesNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t, withUsers("ann", "eve"))
	o.apply(withUsers("ann", "bob"))
	o.broker.await("the node's file differs from the live settings")
	wantText(t, o.metrics(), "keelmq_settings_version 2\n", "keelmq_settings_file_differs 1\n")

	o.broker.kill()
	o.start()
	o.wantUsers("ann", "bob")
	o.hangUp(withUsers("ann", "eve"), reloaded)
	o.wantUsers("ann", "bob")

	// One line of the stale file is edited, once for a restart and once for SIGHUP.
	o.broker.stop()
	o.save("keelmq.yaml", withUsers("eve"))
	o.start()
	o.wantUsers("bob")
	o.hangUp(withUsers("eve", "joe")+"memory: 300MiB", reloaded)
	o.wantUsers("bob", "joe")
	o.broker.await(`only after a restart.*memory`)

	for _, bad := range []string{withUsers("sue") + "polices: []", ""} {
		o.hangUp(bad, "the file of settings is refused")
		o.wantUsers("bob", "joe")
	}
	wantText(t, o.metrics(), "keelmq_settings_file_refused 1\n")

	backup := filepath.Join(o.dir, "backup")
	o.as("root").want("", "backup", backup)
	restored := &operator{T: t, dir: t.TempDir()}
	_, err := runCommand(t.Context(), "restore", backup, "--data", filepath.Join(restored.dir, "keelmq-data"))
	must(t, err)
	restored.save("keelmq.yaml", withUsers("ann", "eve"))
	restored.start()
	restored.wantUsers("bob", "joe")

	o.hangUp(withUsers("bob", "joe"), reloaded)
	wantText(t, o.metrics(), "keelmq_settings_file_differs 0\n", "keelmq_settings_file_refused 0\n")
}

func TestABackupWithoutThePowerHasTheSettingsAndNoHashes(t *testing.T) {
	t.Parallel()
	o := newOperator(t, withUsers("app"))
	o.apply(withUsers("app") + "policies: [{queue: orders, max-messages: 7}]")
	backup := filepath.Join(o.dir, "backup")
	o.as("app").want("", "backup", backup)
	restored := &operator{T: t, dir: t.TempDir()}
	_, err := runCommand(t.Context(), "restore", backup, "--data", filepath.Join(restored.dir, "keelmq-data"))
	must(t, err)
	restored.save("keelmq.yaml", "")
	restored.start()
	restored.broker.await("a backup withheld the hashes")
	restored.as("root").wantFailure("KEELMQ_PASSWORD", "config", "show")
	restored.hangUp(withUsers("app"), reloaded)
	restored.as("root").want("max-messages: 7", "config", "show")
}

func TestResetIsAWayBackIn(t *testing.T) {
	t.Parallel()
	o := newOperator(t, withUsers("ann"))
	o.apply(strings.Replace(withUsers(), "name: root", "name: forgotten", 1))
	o.as("root").wantFailure("KEELMQ_PASSWORD", "config", "show")

	_, err := runCommand(t.Context(), "config", "reset", "--data", filepath.Join(o.dir, "keelmq-data"), "--yes")
	must(t, err)
	o.hangUp(withUsers("ann"), reloaded)
	o.wantUsers("ann")

	// It counts once.
	o.apply(withUsers())
	o.broker.stop()
	o.start()
	o.wantUsers()
}

func TestFormat1KeepsEachNodesFileUntilTheUpgrade(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("../../test/format/testdata/v1.0.0.zip")
	must(t, err)
	defer archive.Close()
	released, err := fs.Sub(archive, "data")
	must(t, err)
	o := &operator{T: t, dir: t.TempDir()}
	must(t, os.CopyFS(filepath.Join(o.dir, "keelmq-data"), released))
	o.save("keelmq.yaml", withUsers("eve"))
	o.start()
	o.as("root").wantFailure("keelmq upgrade", "config", "apply", o.save("next.yaml", withUsers()), "--yes")
	o.hangUp(withUsers("ann"), reloaded)
	o.wantUsers("ann")
	o.as("eve").wantFailure("KEELMQ_PASSWORD", "queues")

	o.as("root").want("Switched", "upgrade", "--yes")
	o.broker.await(`the live settings" version=1 `)
	o.wantUsers("ann")
	o.apply(withUsers())
}

func TestCheckReadsAWholeFileAndTouchesNothing(t *testing.T) {
	t.Parallel()
	o := &operator{T: t, dir: t.TempDir()}
	for text, want := range map[string]string{
		withUsers("ann") + "openwire: 0.0.0.0:61616": "",
		"cluster: a=127.0.0.1:1,b=127.0.0.1:2":       "",
		"memroy: 1g":                                 `keelmq.yaml:2: unknown key "memroy"`,
		withUsers("ann", "ann"):                      "is already on line 7",
		"openwire: 0.0.0.0:61616":                    "there are no users",
		"openwire: 7000\nstomp: 7000":                "need a port each",
		"tls: {cert: absent.pem, key: absent.key}":   "absent.pem",
		"cluster: a=127.0.0.1:1\nnode: b":            "b",
	} {
		out, err := runCommand(t.Context(), "config", "check", o.save("keelmq.yaml", "data: data\n"+text))
		if want == "" && (err != nil || !strings.HasSuffix(out, " is valid.\n")) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v; want %q", text, out, err, want)
		}
	}
	if entries, _ := os.ReadDir(o.dir); len(entries) != 1 {
		t.Errorf("the directory has %v", entries)
	}
}

// threeNodes is a cluster of processes, each with a file of its own.
type threeNodes struct {
	*testing.T
	nodes []*operator
	peers []string
}

func newThreeNodes(t *testing.T, file string) *threeNodes {
	c := &threeNodes{T: t}
	for i := range 3 {
		c.peers = append(c.peers, fmt.Sprintf("n%d=%s", i, testbroker.ReserveAddr(t)))
		c.nodes = append(c.nodes, &operator{T: t, dir: t.TempDir(), http: testbroker.ReserveAddr(t)})
		c.nodes[i].save("keelmq.yaml", file)
	}
	for i := range c.nodes {
		c.start(i)
	}
	return c
}

func (c *threeNodes) start(i int) {
	o := c.nodes[i]
	o.broker = serveIn(c.T, o.dir, "--config", "keelmq.yaml", "--http", o.http, "--openwire", testbroker.ReserveAddr(c), "--memory", "128MiB",
		"--node", fmt.Sprint("n", i), "--cluster", strings.Join(c.peers, ","), "--election-timeout", "2s").start()
	o.broker.await("KeelMQ is ready")
}

// awaitVersion waits until the nodes have a version, and have dealt with their files.
func (c *threeNodes) awaitVersion(version int, nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		o := c.nodes[i]
		o.broker.await(fmt.Sprintf(`the live settings" version=%d `, version))
		o.until("the node has noted its file", func() bool {
			_, err := os.Stat(filepath.Join(o.dir, "keelmq-data", "SETTINGS"))
			return err == nil
		})
	}
}

// lead makes a node the leader, once all are up to date.
func (c *threeNodes) lead(i int) *operator {
	o := c.nodes[i]
	name, address, _ := strings.Cut(c.peers[i], "=")
	o.until(name+" leads", func() bool {
		_, err := runCommand(c.Context(), "cluster", "transfer", name, "--peer", address)
		if err == nil {
			_, err = o.as("root").try("config", "history")
		}
		return err == nil
	})
	return o
}

func TestEveryNodeOfAClusterHasTheSameSettings(t *testing.T) {
	t.Parallel()
	c := newThreeNodes(t, withUsers("eve"))
	c.awaitVersion(1, 0, 1, 2)
	c.lead(0)

	// Node 2 is away while eve is removed through a follower, and while joe comes and goes.
	c.nodes[2].broker.kill()
	c.nodes[1].apply(withUsers("ann"))
	c.awaitVersion(2, 0, 1)
	if _, err := c.nodes[1].as("eve").try("status"); err == nil || !strings.Contains(err.Error(), "KEELMQ_PASSWORD") {
		t.Errorf("a follower answers a removed user: %v", err)
	}
	c.nodes[1].hangUp(withUsers("eve", "joe"), reloaded)
	c.nodes[0].wantUsers("ann", "joe")
	c.nodes[0].apply(withUsers("ann"))

	// It returns with a late file, which has one new line too. Then it leads.
	c.nodes[2].save("keelmq.yaml", withUsers("eve", "joe", "sue"))
	c.start(2)
	c.nodes[2].broker.await(`some edits of the file are not taken.*user joe`)
	c.awaitVersion(5, 0, 1, 2)
	c.lead(2).wantUsers("ann", "sue")
	c.nodes[2].as("eve").wantFailure("KEELMQ_PASSWORD", "purge", "orders", "--yes")
	for _, m := range jsonFrom[brokerStatus](c.nodes[2].as("root"), "status").Cluster.Members {
		if m.DifferingSettings != nil {
			t.Errorf("node %s differs in %q", m.Name, m.DifferingSettings)
		}
	}

	// The leader is killed, and returns with an empty directory and its stale file.
	c.nodes[2].broker.kill()
	must(t, os.RemoveAll(filepath.Join(c.nodes[2].dir, "keelmq-data")))
	c.start(2)
	c.awaitVersion(5, 2)
	c.nodes[2].broker.await("the node's file differs from the live settings")
	c.lead(2).wantUsers("ann", "sue")
	history := jsonFrom[api.List[api.SettingsVersion]](c.nodes[0].as("root"), "config", "history")
	if history.Total != 5 || history.Items[0].Node != "n2" || history.Items[1].User != "root" || history.Items[2].Node != "n1" {
		t.Errorf("the history is %+v", history)
	}
}
