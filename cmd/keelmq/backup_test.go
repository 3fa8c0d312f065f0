//go:build unix

package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/storage/backup"
)

func TestBackupIsRestoredCheckedAndMigratedByTheCommands(t *testing.T) {
	t.Parallel()
	original, restored := newOperator(t, ""), &operator{T: t, dir: t.TempDir()}
	run := func(pattern string, args ...string) string {
		t.Helper()
		out, err := runCommand(t.Context(), args...)
		if err != nil || !regexp.MustCompile(pattern).MatchString(out) {
			t.Fatalf("%q: got %v and\n%s\nwant %s", args, err, out, pattern)
		}
		return out
	}
	file, data := filepath.Join(t.TempDir(), "monday"), filepath.Join(t.TempDir(), "restored")
	original.fill("orders", 40)
	original.want("Backed up 40 messages", "backup", file)
	original.wantFailure("overwrites nothing", "backup", file)

	var manifest backup.Manifest
	must(t, json.Unmarshal([]byte(run("", "restore", file, "--verify", "--json")), &manifest))
	if manifest.Messages != 40 || manifest.Broker != "localhost" {
		t.Errorf("the manifest is %+v", manifest)
	}
	run("^Restored to .*: 40 messages", "restore", file, "--data", data)
	run(`queue://orders +40 +0\n\nNo damage`, "check", data)

	must(t, os.Remove(filepath.Join(data, "FORMAT")))
	if out, err := runCommand(t.Context(), "check", data); err == nil || !strings.Contains(out, "Damage:") {
		t.Errorf("a damaged directory gave %v and\n%s", err, out)
	}
	salvaged := filepath.Join(restored.dir, "salvaged")
	run("40 messages intact, 0 lost", "check", data, "--salvage", salvaged)
	restored.broker = serveIn(t, restored.dir, "--data", salvaged).start()

	route := []string{"migrate", "--from", "tcp://" + restored.broker.address(), "--to", "tcp://" + original.broker.address()}
	run(`^QUEUE +TO MOVE\norders +40\n$`, append(route, "--dry-run")...)
	run(`"name":"orders","moved":40,"left":0`, append(route, "--json")...)
	original.want(`\norders +80 `, "queues")
}

func TestInterruptEndsARestoreWhoseInputIsSilent(t *testing.T) {
	t.Parallel()
	input, feed := io.Pipe()
	defer feed.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	root := newRootCommand()
	root.SetArgs([]string{"restore", "-", "--data", t.TempDir()})
	root.SetIn(input)
	ended := make(chan error, 1)
	go func() { ended <- root.ExecuteContext(ctx) }()
	_, err := feed.Write([]byte("KeelMQ")) // returns once the command is reading
	must(t, err)
	interrupt()
	select {
	case err := <-ended:
		if err == nil {
			t.Error("the interrupted restore succeeded")
		}
	case <-time.After(20 * time.Second):
		t.Error("the restore is still waiting for input")
	}
}
