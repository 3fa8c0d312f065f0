//go:build unix

package server

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq/watchdog"
)

// hangsAtStart puts a named pipe in the place of a file that every start reads.
func hangsAtStart(t *testing.T, cfg Config) Config {
	cfg.DataDir, cfg.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
	pipe := filepath.Join(cfg.DataDir, "FORMAT")
	must(t, syscall.Mkfifo(pipe, 0o600))
	t.Cleanup(func() {
		// That ends the read, and the start's goroutine finds no other.
		file, err := os.OpenFile(pipe, os.O_RDWR, 0)
		must(t, err)
		must(t, errors.Join(os.Remove(pipe), os.Mkdir(pipe, 0o700), file.Close()))
	})
	return cfg
}

func TestWatchdogEndsAStartThatHangsOnItsDisk(t *testing.T) {
	for _, policy := range []string{"halt", "shutdown"} {
		t.Run(policy, func(t *testing.T) {
			_, err := Start(t.Context(), hangsAtStart(t, stallsAfter(t, policy)))
			if stall, ok := errors.AsType[watchdog.Stall](err); !ok || stall.PathName != "open" {
				t.Errorf("the start ended with %v", err)
			}
		})
	}
}

func TestContextEndsAStartThatHangsOnItsDisk(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := Start(ctx, hangsAtStart(t, stallsAfter(t, "off"))); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the start ended with %v", err)
	}
}
