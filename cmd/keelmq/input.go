package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func addYesFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	return cmd
}

// acceptYes lets a script pass --yes to any command. Only the commands that ask a question show it in their help.
func acceptYes(cmd *cobra.Command) {
	if cmd.Flags().Lookup("yes") == nil {
		addYesFlag(cmd).Flags().Lookup("yes").Hidden = true
	}
	for _, child := range cmd.Commands() {
		acceptYes(child)
	}
}

func saidYes(cmd *cobra.Command) bool {
	yes, _ := cmd.Flags().GetBool("yes") // every command has the flag
	return yes
}

// terminal returns the stream's file descriptor, and whether the stream is a terminal.
func terminal[T any](stream T) (fd int, ok bool) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// interruptibly calls read, but returns as soon as ctx ends. A read of standard input cannot be cancelled, so its
// goroutine is then abandoned.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// interruptibleReader passes on what in yields. Its Read fails once ctx ends, even if in is silent.
func interruptibleReader(ctx context.Context, in io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		_, err := interruptibly(ctx, func() (int64, error) { return io.Copy(w, in) })
		w.CloseWithError(err)
	}()
	return r
}

// askPassword reads a line from a terminal without showing it.
func askPassword(cmd *cobra.Command, fd int, question string) (string, error) {
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, state) //nolint:errcheck // turns the echo on again after an interrupt, if it can
	fmt.Fprint(cmd.ErrOrStderr(), printable(question))
	password, err := interruptibly(cmd.Context(), func() ([]byte, error) { return term.ReadPassword(fd) })
	if fmt.Fprintln(cmd.ErrOrStderr()); err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	return string(password), nil
}

// confirm asks before something is destroyed. Without a terminal it requires --yes, since a script's input may be
// meant for something else.
func confirm(cmd *cobra.Command, action string) error {
	if saidYes(cmd) {
		return nil
	}
	in := cmd.InOrStdin()
	if _, ok := terminal(in); !ok {
		return fmt.Errorf("this would %s, and there is no terminal to confirm on: add --yes", action)
	}
	fmt.Fprint(cmd.ErrOrStderr(), printable("This will "+action+". Go on? [y/N] "))
	answer, _ := interruptibly(cmd.Context(), func() (string, error) { return bufio.NewReader(in).ReadString('\n') }) // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
