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
	if !strings.Contains(notes.String(), `no "mqtt" transport`) || strings.Contains(out.String(), "a=b,c") {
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
	if broker.STOMPAddr() == "" {
		t.Error("the STOMP connector was lost")
	}
}
