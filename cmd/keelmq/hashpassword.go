package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/terminal"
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
			hash, err := auth.Hash(password)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			}
			return err
		},
	}
}

func readPassword(cmd *cobra.Command) (string, error) {
	fd, ok := terminal.Descriptor(cmd.InOrStdin())
	if !ok {
		return terminal.Interruptibly(cmd.Context(), func() (string, error) { return pipedPassword(cmd.InOrStdin()) })
	}
	password, err := terminal.AskPassword(cmd, fd, "Password: ")
	if err != nil {
		return "", err
	}
	again, err := terminal.AskPassword(cmd, fd, "Again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return password, err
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
