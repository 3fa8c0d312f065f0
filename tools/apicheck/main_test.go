package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const released = `package lib

import "io"

const Limit = 10

var ErrGone error

type Client struct {
	Name string
	base
	secret int
}

type base struct{ Promoted int }

func (Client) Close() error { return nil }

func Open(name string, options ...Option) *Client { return nil }

type Option func(*settings)

type settings struct{ hidden int }

type Sink interface{ io.Writer }

type Box[T any] struct{ Item T }

func (b *Box[T]) Get() T { return b.Item }

func Wrap[T any](v T) Box[T] { return Box[T]{v} }
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func moduleWith(t *testing.T, source string) string {
	dir := t.TempDir()
	must(t, errors.Join(
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/lib\ngo 1.26\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "lib.go"), []byte(source), 0o600),
		os.Mkdir(filepath.Join(dir, "api"), 0o700)))
	return dir
}

func TestOnlyBreakingChangesFail(t *testing.T) {
	first := moduleWith(t, released)
	must(t, run(first, true, t.Output()))
	for _, c := range []struct{ name, from, to, breaks string }{
		{"no change", "", "", ""},
		{"new function", "const Limit", "func More() {}\nconst Limit", ""},
		{"new field", "Name string", "Name string\nAge int", ""},
		{"renamed parameter", "Open(name", "Open(url", ""},
		{"renamed hidden type", "settings", "config", ""},
		{"removed function", "func Open", "func open", "Open: removed"},
		{"removed method", ") Close", ") close", "Client.Close: removed"},
		{"removed variable", "ErrGone", "errGone", "ErrGone: removed"},
		{"removed promoted field", "Promoted", "promoted", "Promoted: removed"},
		{"changed signature", "Open(name string", "Open(name []byte", "Open: changed"},
		{"changed generic signature", "Wrap[T any](v T)", "Wrap[T any](v T, n int)", "Wrap: changed"},
		{"changed constant", "= 10", "= 11", "Limit: value changed"},
		{"wider interface", "io.Writer }", "io.WriteCloser }", "Close: added"},
		{"no longer comparable", "secret int", "secret []int", "comparable"},
		{"removed package", "package lib", "package main\n", "removed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			dir := moduleWith(t, strings.ReplaceAll(released, c.from, c.to))
			must(t, os.CopyFS(filepath.Join(dir, "api"), os.DirFS(filepath.Join(first, "api"))))
			var report strings.Builder
			if err := run(dir, false, &report); (err != nil) != (c.breaks != "") || !strings.Contains(report.String(), c.breaks) {
				t.Errorf("got %v, want a report of %q:\n%s", err, c.breaks, &report)
			}
		})
	}
}

func TestMissingBaselineFails(t *testing.T) {
	if err := run(moduleWith(t, released), false, t.Output()); err == nil || !strings.Contains(err.Error(), "no baseline") {
		t.Errorf("got %v", err)
	}
}
