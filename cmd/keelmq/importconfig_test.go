package main

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/server"
)

func TestImportedConfigurationStartsABroker(t *testing.T) {
	var out, notes bytes.Buffer
	cmd := newRootCommand()
	cmd.SetOut(&out)
	cmd.SetErr(&notes)
	cmd.SetArgs([]string{"import-config", "../../internal/tools/importconfig/testdata/activemq.xml", "--set", "shop.password=a=b,c"})
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	if strings.Count(notes.String(), "\n") != 1 || strings.Contains(out.String(), "a=b,c") {
		t.Errorf("it printed\n%s\nand noted\n%s", &out, &notes)
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "keelmq.yaml")
	if err := os.WriteFile(file, out.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	broker, err := server.Start(t.Context(), server.Config{DataDir: filepath.Join(dir, "data"), ConfigFile: file, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	if broker.STOMPAddr() == "" || broker.MQTTAddr() == "" {
		t.Error("a connector was lost")
	}
}

func TestImportStopsUntilEachChangeIsAccepted(t *testing.T) {
	file := filepath.Join(t.TempDir(), "activemq.xml")
	if err := os.WriteFile(file, []byte(`<broker persistent="false" useMirroredQueues="true" useJmx="false"/>`), 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(flags ...string) (string, string, error) {
		var out, notes bytes.Buffer
		cmd := newRootCommand()
		cmd.SetOut(&out)
		cmd.SetErr(&notes)
		cmd.SetArgs(append([]string{"import-config", file}, flags...))
		err := cmd.ExecuteContext(t.Context())
		return out.String(), notes.String(), err
	}
	out, notes, err := run()
	if out != "" || strings.Count(notes, "activemq.xml:1: ") != 2 || err == nil || !strings.HasSuffix(err.Error(), "--accept persistent,useMirroredQueues") {
		t.Errorf("it printed %q, noted %q and returned %v", out, notes, err)
	}
	out, notes, err = run("--accept", "persistent,useMirroredQueues", "--verbose")
	if err != nil || strings.Count(out, "# Accepted: ") != 2 || strings.Count(notes, "Accepted: ") != 2 || !strings.Contains(notes, "useJmx") {
		t.Errorf("it printed %q, noted %q and returned %v", out, notes, err)
	}
}
