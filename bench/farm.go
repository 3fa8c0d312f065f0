package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// patience is the longest wait for a server to start or to answer.
const patience = 30 * time.Second

// A farm is the processes of one broker, with their directory and their ports.
type farm struct {
	dir       string
	processes []*exec.Cmd
	addresses []string
}

func (s *session) newFarm() (*farm, error) {
	dir, err := os.MkdirTemp(s.data, "keelmq-bench-")
	return &farm{dir: dir}, err
}

// inFarm calls f with a new farm, and removes the farm afterwards.
func (s *session) inFarm(f func(*farm) (figures, error)) (figures, error) {
	farm, err := s.newFarm()
	if err != nil {
		return nil, err
	}
	result, err := f(farm)
	return result, farm.remove(err)
}

// remove leaves nothing of the farm behind. If its run failed, remove adds the end of the farm's log to that error.
func (f *farm) remove(err error) error {
	for _, process := range f.processes {
		_, _ = process.Process.Kill(), process.Wait() // both report only that it was killed, or had ended
	}
	if log, _ := os.ReadFile(f.logPath()); err != nil && len(log) > 0 {
		err = fmt.Errorf("%w\n%s", err, log[max(0, len(log)-2000):])
	}
	err = errors.Join(err, os.RemoveAll(f.dir))
	syscall.Sync() // or the next run would pay for what this one left unsynced
	return err
}

func (f *farm) pids() (pids []int) {
	for _, process := range f.processes {
		pids = append(pids, process.Process.Pid)
	}
	return pids
}

func nodeName(i int) string { return fmt.Sprint("node", i) }

func (f *farm) logPath() string { return filepath.Join(f.dir, "log") }

// freeAddresses keeps below the ephemeral ports, one of which an outgoing connection could take first.
func (f *farm) freeAddresses(count int) ([]string, error) {
	first := len(f.addresses)
	for tries := 0; len(f.addresses) < first+count; tries++ {
		address := fmt.Sprintf("127.0.0.1:%d", 10_000+rand.N(20_000))
		listener, err := net.Listen("tcp", address)
		if err == nil {
			err = listener.Close()
		}
		if err != nil && tries > 100 {
			return nil, err
		}
		if err == nil && !slices.Contains(f.addresses, address) {
			f.addresses = append(f.addresses, address)
		}
	}
	return f.addresses[first:], nil
}

func (f *farm) start(cmd *exec.Cmd, variables ...string) error {
	log, err := os.OpenFile(f.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = f.dir, log, log, append(plainEnvironment(), variables...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err = cmd.Start(); err == nil {
		f.processes = append(f.processes, cmd)
	}
	return errors.Join(err, log.Close())
}

// plainEnvironment has no variable that would take a broker off its defaults.
func plainEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "KEELMQ_") || slices.Contains([]string{"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG"}, name)
	})
}

// retry calls try until it succeeds, for a server that is starting.
func retry(ctx context.Context, try func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := try(attempt)
		if cancel(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
