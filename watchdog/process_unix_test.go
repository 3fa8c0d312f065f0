//go:build linux || darwin

package watchdog

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestItExitsThoughTheDiskIsBlocked(t *testing.T) {
	t.Parallel()
	// Writing to a FIFO that nobody reads blocks in the kernel, as a hung disk does.
	file := filepath.Join(t.TempDir(), "stall.txt")
	if err := syscall.Mkfifo(file+".tmp", 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := child(t, "disk blocked", file)
	wantStatus(t, cmd, cmd.Run(), 70)
	if _, err := os.Stat(file); err == nil {
		t.Error("the report was written, so the test blocked nothing")
	}
}

func TestSIGSTOPAndSIGCONTDoNotTripIt(t *testing.T) {
	t.Parallel()
	cmd := child(t, "paused", "")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	time.Sleep(pausedTimeout * 5 / 4)
	if err := cmd.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(stdin)
	wantStatus(t, cmd, cmd.Wait(), 0)
}
