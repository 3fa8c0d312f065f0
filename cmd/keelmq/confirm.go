package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func addYesFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	return cmd
}

func saidYes(cmd *cobra.Command) bool {
	yes, _ := cmd.Flags().GetBool("yes") // without the flag it is a no
	return yes
}

// prompt gives way to an interrupt, which a read of standard input does not.
func prompt(cmd *cobra.Command, question string, read func() (string, error)) (string, error) {
	fmt.Fprint(cmd.ErrOrStderr(), printable(question))
	var answer string
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-cmd.Context().Done():
		return "", errors.New("interrupted: nothing was changed")
	}
}

// confirm asks before something is destroyed. A script has to say --yes, since its input may be meant for something else.
func confirm(cmd *cobra.Command, action string) error {
	if saidYes(cmd) {
		return nil
	}
	in := cmd.InOrStdin()
	if _, ok := terminal(in); !ok {
		return fmt.Errorf("this would %s, and there is no terminal to confirm on: add --yes", action)
	}
	answer, _ := prompt(cmd, "This will "+action+". Go on? [y/N] ", func() (string, error) { return bufio.NewReader(in).ReadString('\n') }) // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
