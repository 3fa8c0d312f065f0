package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// A jvm is the Java client's process, which runs rounds on any broker. test/interop/loadgen/README.md has its orders.
type jvm struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *bufio.Scanner
}

// withJVM calls f with a new Java client, and ends the client afterwards.
func (s *session) withJVM(ctx context.Context, f func(*jvm) error) error {
	cmd := s.harness(ctx, "--rounds")
	orders, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err := f(&jvm{cmd, orders, bufio.NewScanner(answers)})
	return errors.Join(err, orders.Close(), cmd.Wait())
}

// order needs no time limit of its own, because the client exits if a broker hangs.
func (j *jvm) order(words ...string) (figures, error) {
	if _, err := fmt.Fprintln(j.orders, strings.Join(words, " ")); err != nil {
		return nil, err
	}
	result := figures{}
	for j.answers.Scan() {
		switch words := strings.Fields(j.answers.Text()); {
		case len(words) == 1 && words[0] == "done":
			return result, nil
		case len(words) == 3 && words[0] == "figure":
			var err error
			if result[words[1]], err = strconv.ParseFloat(words[2], 64); err != nil {
				return nil, err
			}
		}
	}
	return nil, errors.New("the Java client has exited")
}

// entrant runs a workload of the Java harness on a broker.
func (j *jvm) entrant(system, workload string, l launch) entrant {
	return entrant{system, func(ctx context.Context, f *farm) (driver, error) {
		addresses, err := l.listening(ctx, f)
		if err != nil {
			return nil, err
		}
		return javaDriver{j, workload, port(addresses[0])}, nil
	}}
}

type javaDriver struct {
	jvm            *jvm
	workload, port string
}

func (d javaDriver) round(_ context.Context, length time.Duration) (figures, error) {
	return d.jvm.order("round", d.workload, d.port, fmt.Sprint(length.Milliseconds()))
}

func (d javaDriver) finish(context.Context) (figures, error) {
	return d.jvm.order("finish", d.workload, d.port)
}

func (d javaDriver) pid() int { return d.jvm.cmd.Process.Pid }
