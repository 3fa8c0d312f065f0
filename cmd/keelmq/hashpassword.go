package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/keelmq/keelmq/internal/access"
)

func newHashPasswordCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hash-password",
		Short: "Make the password-hash of a user",
		Long:  "Print the bcrypt hash of a password, which is asked for at a terminal and otherwise read from standard input.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("other users can see a command's arguments: give the password at the prompt, or on standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readPassword(cmd)
			if err != nil {
				return err
			}
			hash, err := access.Hash(password)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			}
			return err
		},
	}
}

func readPassword(cmd *cobra.Command) (string, error) {
	read := func() (string, error) { return pipedPassword(cmd.InOrStdin()) }
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		state, err := term.GetState(int(file.Fd()))
		if err != nil {
			return "", err
		}
		defer term.Restore(int(file.Fd()), state) //nolint:errcheck // turns the echo on again after an interrupt, if it can
		read = func() (string, error) { return askPassword(int(file.Fd()), cmd.ErrOrStderr()) }
	}
	// Nothing can cut a read of standard input short, so an interrupt leaves it behind.
	var password string
	done := make(chan error, 1)
	go func() {
		var err error
		password, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return password, err
	case <-cmd.Context().Done():
		return "", context.Cause(cmd.Context())
	}
}

func askPassword(terminal int, prompts io.Writer) (string, error) {
	var answers []string
	for _, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(prompts, prompt)
		answer, err := term.ReadPassword(terminal)
		if fmt.Fprintln(prompts); err != nil {
			return "", fmt.Errorf("read the password: %w", err)
		}
		answers = append(answers, string(answer))
	}
	if answers[0] != answers[1] {
		return "", errors.New("the two passwords differ")
	}
	return answers[0], nil
}

// pipedPassword leaves out the line end and the byte order mark that shells and editors add.
func pipedPassword(in io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(in, 4096))
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	password := strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n")
	if strings.ContainsAny(password, "\r\n\x00") {
		return "", errors.New("standard input must hold the password alone, on one line, in UTF-8")
	}
	return password, nil
}
