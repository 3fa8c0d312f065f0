package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// This file has the sections in which the Java harness starts, kills and measures the brokers itself.

// deepFactor is how many times deeper the deep backlog is.
const deepFactor = 10

// bothBrokers names the system behind each launcher in test/interop.
var bothBrokers = map[string]string{"keelmq": keelMQ, "activemq": activeMQ}

func (s *session) backlog(ctx context.Context) error { return s.fill(ctx, bothBrokers, s.messages) }

func (s *session) deep(ctx context.Context) error {
	return s.fill(ctx, map[string]string{"keelmq": keelMQ}, deepFactor*s.messages)
}

func (s *session) fill(ctx context.Context, systems map[string]string, messages int) error {
	s.results.Method = fmt.Sprintf("%s, after a warm-up of %v", runCount(s.slowRuns), s.javaWarmup)
	return s.throughJava(ctx, s.slowRuns, systems, "--settle=0", fmt.Sprint("--messages=", messages), "backlog")
}

func (s *session) idle(ctx context.Context) error {
	s.results.Method = runCount(s.runs)
	return s.throughJava(ctx, s.runs, bothBrokers, "idle")
}

func (s *session) throughJava(ctx context.Context, runs int, systems map[string]string, args ...string) error {
	if err := s.noteJava(ctx); err != nil {
		return err
	}
	return s.load(ctx, systems, append(args, fmt.Sprint("--runs=", runs))...)
}

func runCount(runs int) string {
	if runs == 1 {
		return "One run"
	}
	return fmt.Sprintf("Medians of %d interleaved runs", runs)
}

func (s *session) noteJava(ctx context.Context) error {
	version, err := output(ctx, "dpkg-query", "--show", "--showformat=${source:Upstream-Version}", "libactivemq-java")
	if err != nil {
		return fmt.Errorf("this section needs Debian's activemq and default-jdk-headless: %w", err)
	}
	java, err := output(ctx, "java", "--version")
	if err != nil {
		return err
	}
	java, _, _ = strings.Cut(java, "\n")
	s.results.Software = append(s.results.Software, "ActiveMQ "+version, java)
	return nil
}

// harness returns the command for the Java harness.
func (s *session) harness(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.root, "test", "interop", "load"), args...)
	cmd.Env, cmd.Stderr = append(plainEnvironment(), "BROKER_BIN="+s.keelmq), os.Stderr
	// On SIGTERM the harness stops its broker and removes the data.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, patience
	return cmd
}

// load runs the Java harness on the launchers that are the keys of systems, and records its runs.
func (s *session) load(ctx context.Context, systems map[string]string, args ...string) error {
	args = append(args, "--dir", s.data, fmt.Sprintf("--warmup=%.0f", s.javaWarmup.Seconds()))
	for _, launcher := range slices.Sorted(maps.Keys(systems)) {
		args = append(args, filepath.Join(s.root, "test", "interop", launcher))
	}
	cmd := s.harness(ctx, args...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var failures []error
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if line, isResult := strings.CutPrefix(lines.Text(), "result "); isResult {
			run, err := parseResult(line)
			if failures = append(failures, err); err == nil {
				s.record(run.Workload, systems[run.System], run.Figures)
			}
		}
	}
	if err := cmd.Wait(); err != nil {
		failures = append(failures, fmt.Errorf("test/interop/load: %w (1 is a lost, doubled or damaged message, and 2 a run that did not finish)", err))
	}
	return errors.Join(failures...)
}

// parseResult reads "workload=NAME broker=LAUNCHER key=value ...".
func parseResult(line string) (run sample, err error) {
	run.Figures = figures{}
	for pair := range strings.FieldsSeq(line) {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "workload":
			run.Workload = value
		case "broker":
			run.System = value
		default:
			if run.Figures[key], err = strconv.ParseFloat(value, 64); err != nil {
				return run, fmt.Errorf("test/interop/load printed %q: %w", pair, err)
			}
		}
	}
	return run, nil
}
