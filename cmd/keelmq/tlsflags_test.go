//go:build unix

package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
	"github.com/keelmq/keelmq/server"
)

func TestEveryKindOfCommandTakesTheSameFlagsForTLS(t *testing.T) {
	ca := testcert.Authority(t)
	own, client := ca.Issue(t, "broker"), ca.Issue(t, "client")
	broker, err := server.Start(t.Context(), server.Config{
		DataDir: t.TempDir(), OpenWire: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Settings: map[string]string{"http": "127.0.0.1:0", "tls-cert": own.CertFile, "tls-key": own.KeyFile, "tls-client-ca": ca.CertFile},
	})
	must(t, err)
	defer broker.Close()
	// As Windows editors save them.
	resaved := func(files ...string) string {
		text := "\ufeff"
		for _, file := range files {
			data, err := os.ReadFile(file)
			must(t, err)
			text += strings.ReplaceAll(string(data), "\n", "\r\n")
		}
		name := filepath.Join(t.TempDir(), "resaved.pem")
		must(t, os.WriteFile(name, []byte(text), 0o600))
		return name
	}
	for _, address := range []string{broker.OpenWireAddr(), broker.HTTPAddr()} {
		if _, err := runCommand(soon(t), "send", "q", "x", "--url=tcp://"+address); err == nil || !strings.Contains(err.Error(), "write ssl://") {
			t.Errorf("without TLS to %s: %v", address, err)
		}
	}
	url := "--url=ssl://" + broker.OpenWireAddr()
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"bench", url, "--count", "20"}, "Checked  20 messages"},
		{[]string{"send", url, "q", "hello"}, ""},
		{[]string{"receive", url, "q"}, "hello"},
		{[]string{"status", "--http", broker.HTTPAddr()}, "Health"},
	} {
		for _, flags := range [][]string{
			{"--ca", ca.CertFile, "--cert", client.CertFile, "--key", client.KeyFile},
			{"--ca", resaved(ca.CertFile), "--cert", resaved(client.CertFile, client.KeyFile)},
		} {
			if out, err := runCommand(soon(t), slices.Concat(c.args, flags)...); err != nil || !strings.Contains(out, c.want) {
				t.Errorf("%s %s gave %q, %v", c.args[0], flags, out, err)
			}
		}
		for want, flags := range map[string][]string{
			"unknown authority":  {"--ca", testcert.Authority(t).CertFile, "--timeout", "1s"},
			"--key needs --cert": {"--ca", ca.CertFile, "--key", client.KeyFile, "--timeout", "1s"},
			"--ca: ":             {"--ca", client.KeyFile},
		} {
			if _, err := runCommand(soon(t), slices.Concat(c.args, flags)...); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s %s gave %v, want an error with %q", c.args[0], flags, err, want)
			}
		}
	}
}
