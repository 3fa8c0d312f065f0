//go:build interop && linux

package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	_ "github.com/keelmq/keelmq/server" // so that a change to the broker is not hidden by go test's cache
)

// releasedCommit is the last commit that knows only data format 1.
const releasedCommit = "1b1e1ee24b416e24b72ea3047cb9b60a47373518"

// A release is the path of a keelmq binary.
type release string

var older, newer release

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "keelmq-upgrade-")
	if err == nil {
		newer = release(filepath.Join(dir, "keelmq"))
		err = build("../..", string(newer))
	}
	if err == nil {
		older, err = cachedRelease()
	}
	status := 1
	if err == nil {
		status = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, "test/upgrade:", err)
	}
	os.Exit(status)
}

// cachedRelease builds releasedCommit once for each user of a machine.
func cachedRelease() (_ release, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	cache = filepath.Join(cache, "keelmq-releases")
	binary := filepath.Join(cache, releasedCommit+"-"+runtime.GOARCH)
	if _, err := os.Stat(binary); err == nil {
		return release(binary), nil
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(cache, "source-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(source)) }()
	archive, built := filepath.Join(source, "source.tar"), filepath.Join(source, "keelmq")
	if err := run(exec.Command("git", "-C", "../..", "archive", "-o", archive, releasedCommit)); err != nil {
		return "", fmt.Errorf(`%w: the test needs the repository's history, so run "git fetch --unshallow" in a shallow clone`, err)
	}
	if err := run(exec.Command("tar", "-C", source, "-xf", archive)); err != nil {
		return "", err
	}
	if err := build(source, built); err != nil {
		return "", err
	}
	return release(binary), os.Rename(built, binary)
}

// build compiles the command as it ships, also when the test has the race detector.
func build(source, binary string) error {
	cmd := exec.Command("go", "build", "-C", source, "-buildvcs=false", "-o", binary, "./cmd/keelmq")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return run(cmd)
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(output))
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one that mentions %q", err, text)
		}
	}
}

// patience is far more than anything should take.
const patience = 2 * time.Minute

// eventually repeats try until it succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
	}
}
