package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/keelmq/keelmq/internal/admin/api"
)

// addAdminCommands adds the commands that use a broker's HTTP API.
func addAdminCommands(root *cobra.Command) {
	root.AddGroup(&cobra.Group{ID: "inspect", Title: "Look at a running broker:"}, &cobra.Group{ID: "operate", Title: "Change a running broker:"})
	for group, commands := range map[string][]*cobra.Command{
		"inspect": {
			newStatusCommand(), newDestinationsCommand("queue"), newDestinationsCommand("topic"), newSubscriptionsCommand(),
			newConsumersCommand(), newConnectionsCommand(), newSchedulesCommand(), newTransactionsCommand(), newOperationsCommand(),
			newBrowseCommand(), newDeadLettersCommand(), newExplainCommand(),
		},
		"operate": {
			newPurgeCommand(), newDeleteCommand(), newMoveCommand(), newReplayCommand(),
			newPauseCommand(), newResumeCommand(), newDisconnectCommand(),
		},
	} {
		for _, cmd := range commands {
			cmd.GroupID = group
			root.AddCommand(cmd)
		}
	}
}

// adminCall is one run of a command that uses the HTTP API.
type adminCall struct {
	cmd  *cobra.Command
	ctx  context.Context
	args []string

	address, user, caFile, certFile, keyFile string
	timeout                                  time.Duration
	json                                     bool
	client                                   *api.Client
}

// adminCommand gives cmd the flags that say where the broker is, and has it call run with a client.
func adminCommand(cmd *cobra.Command, run func(*adminCall) error) *cobra.Command {
	a, flags := &adminCall{cmd: cmd}, cmd.Flags()
	// The variables are not the flags' defaults, because --help would show a password in them.
	flags.StringVar(&a.address, "http", "", "`address` of the broker's HTTP listener (default $KEELMQ_HTTP, or localhost:8161)")
	flags.StringVar(&a.user, "user", "", "user `name` (default $KEELMQ_USER); the password is $KEELMQ_PASSWORD, or is asked for")
	flags.StringVar(&a.caFile, "ca", "", "PEM `file` of the authority behind the broker's certificate (default $KEELMQ_CA)")
	flags.StringVar(&a.certFile, "cert", "", "PEM `file` of a client certificate (default $KEELMQ_CERT)")
	flags.StringVar(&a.keyFile, "key", "", "PEM `file` of its key (default $KEELMQ_KEY)")
	flags.DurationVar(&a.timeout, "timeout", time.Minute, "longest wait for each answer")
	flags.BoolVar(&a.json, "json", false, "write JSON, as the HTTP API gives it")
	if cmd.Annotations[destroys] != "" {
		addYesFlag(cmd)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.ctx, a.args = cmd.Context(), args
		err := run(a)
		if a.client != nil {
			a.client.Close()
		}
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == "unauthenticated" {
			err = fmt.Errorf("%w: set --user and $KEELMQ_PASSWORD", err)
		}
		if err != nil {
			return errors.New(printable(err.Error()))
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		a.ctx, a.args, a.timeout = cmd.Context(), args, min(a.timeout, completionTimeout)
		return a.complete(prefix), cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

// destroys is the annotation of a command that asks before it acts.
const destroys = "destroys"

func destructive() map[string]string { return map[string]string{destroys: "true"} }

// connect makes the client at the first call, so that a command can check its arguments, or need no broker.
func (a *adminCall) connect(askPassword bool) (err error) {
	if a.client != nil {
		return nil
	}
	address := cmp.Or(a.address, os.Getenv("KEELMQ_HTTP"), "localhost")
	switch {
	case address == "off":
		return errors.New("the HTTP listener is off, and this command needs it: give its address with --http")
	case a.timeout <= 0:
		return errors.New("--timeout must be more than 0")
	}
	o := api.Options{User: cmp.Or(a.user, os.Getenv("KEELMQ_USER")), Password: os.Getenv("KEELMQ_PASSWORD"), Timeout: a.timeout}
	if o.TLS, err = a.tlsConfig(); err != nil {
		return err
	}
	if in, ok := terminal(a.cmd.InOrStdin()); ok && askPassword && o.User != "" && o.Password == "" {
		if o.Password, err = a.askPassword(in, o.User); err != nil {
			return err
		}
	}
	if a.client, err = api.NewClient(address, o); err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	return nil
}

// tlsConfig is nil unless a file is named.
func (a *adminCall) tlsConfig() (*tls.Config, error) {
	ca, cert := cmp.Or(a.caFile, os.Getenv("KEELMQ_CA")), cmp.Or(a.certFile, os.Getenv("KEELMQ_CERT"))
	if ca == "" && cert == "" {
		return nil, nil
	}
	config := new(tls.Config)
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca: %s holds no certificate in PEM form", ca)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(a.keyFile, os.Getenv("KEELMQ_KEY"), cert))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func terminal[T any](stream T) (fd int, ok bool) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func (a *adminCall) askPassword(fd int, user string) (string, error) {
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer a.note("")
	defer term.Restore(fd, state) //nolint:errcheck // it matters only after an interrupt, which is the error
	return prompt(a.cmd, "Password for "+user+": ", func() (string, error) {
		password, err := term.ReadPassword(fd)
		return string(password), err
	})
}

func (a *adminCall) confirm(format string, args ...any) error {
	return confirm(a.cmd, fmt.Sprintf(format, args...))
}

// query is the parameters of a request. Empty ones are left out.
type query = map[string]string

func get[T any](a *adminCall, parameters query, segments ...string) (result T, err error) {
	if err := a.connect(true); err != nil {
		return result, err
	}
	return api.Get[T](a.ctx, a.client, api.Path(segments...), parameters)
}

// change makes a request that has no answer, and then says what was done.
func (a *adminCall) change(done, method string, segments ...string) error {
	err := a.connect(true)
	if err == nil {
		err = a.client.Do(a.ctx, method, api.Path(segments...))
	}
	if err == nil && !a.json {
		err = a.say("%s", done)
	}
	return err
}

// nameOf takes the prefix off the name of a queue or a topic.
func nameOf(kind, text string) (string, error) {
	prefix, name, ok := strings.Cut(text, "://")
	switch {
	case ok && (prefix == kind || prefix == "temp-"+kind):
		text = name
	case ok && (prefix == "queue" || prefix == "topic"):
		return "", fmt.Errorf("%s is a %s, and this command needs a %s", text, prefix, kind)
	}
	if text == "" {
		return "", fmt.Errorf("the %s has no name", kind)
	}
	return text, nil
}

// say writes a line of the result.
func (a *adminCall) say(format string, args ...any) error {
	_, err := fmt.Fprintln(a.cmd.OutOrStdout(), printable(fmt.Sprintf(format, args...)))
	return err
}

// note writes a line that is not part of the result.
func (a *adminCall) note(format string, args ...any) {
	fmt.Fprintln(a.cmd.ErrOrStderr(), printable(fmt.Sprintf(format, args...)))
}

func writeJSON[T any](out io.Writer, v T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// printable escapes what a terminal would obey or a table would trip on. Clients choose most of what is shown.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			quoted := strconv.QuoteRuneToASCII(r)
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// writeTable writes a row for each item, under headings that have commas between them.
func writeTable[T any](a *adminCall, headings string, items []T, row func(T) []any) error {
	w := tabwriter.NewWriter(a.cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if headings != "" {
		fmt.Fprintln(w, strings.ReplaceAll(headings, ",", "\t"))
	}
	for _, item := range items {
		var cells []string
		for _, cell := range row(item) {
			cells = append(cells, cmp.Or(printable(fmt.Sprint(cell)), "-"))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// age is "" for no time at all.
func age(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d == 0:
		return ""
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd%dh", d/(24*time.Hour), d%(24*time.Hour)/time.Hour)
	default:
		return d.Round(time.Second).String()
	}
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// flagged returns word if the condition holds.
func flagged(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > previewRunes {
		return string(runes[:previewRunes-1]) + "…"
	}
	return text
}

func messageCount[N int | int64](n N) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}
