package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq"
)

// maxBodyBytes bounds what send reads for one message. It is the client's default frame limit.
const maxBodyBytes = 128 << 20

// brokerFlags are the flags of the commands that are a broker's clients.
type brokerFlags struct {
	url     string
	timeout time.Duration
}

func (f *brokerFlags) add(cmd *cobra.Command, timeoutUsage string) {
	// The variable is not the flag's default, because --help would show a password in it.
	cmd.Flags().StringVar(&f.url, "url", "", "broker `URL` (default $KEELMQ_URL, or tcp://localhost:61616)")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, timeoutUsage)
}

func (f *brokerFlags) connect(cmd *cobra.Command) (*keelmq.Client, error) {
	if f.timeout < 0 {
		return nil, errors.New("--timeout cannot be negative")
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return keelmq.New(cmp.Or(f.url, os.Getenv("KEELMQ_URL"), "tcp://localhost:61616"), keelmq.WithLogger(logger))
}

// bounded returns the context for one wait on the broker.
func (f *brokerFlags) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if f.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("--timeout of %v passed", f.timeout))
}

// unprefixed drops the client's name from an error, since main prints the same one.
func unprefixed(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.Replace(err.Error(), "keelmq: ", "", 1))
}

type sendCommand struct {
	brokerFlags
	template   keelmq.Message
	lines      bool
	binary     bool
	replyTo    string
	properties []string
}

func newSendCommand() *cobra.Command {
	var s sendCommand
	cmd := &cobra.Command{
		Use:   "send DEST [BODY]",
		Short: "Send a message",
		Long: `Send a message and wait for the broker to confirm it.

DEST is orders, queue://orders or topic://prices. Without BODY, the body is standard input.`,
		Example: `  keelmq send orders 'hello' --property region=EU --property total:int=120
  keelmq send --lines topic://prices < prices.txt`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error { return unprefixed(s.run(cmd, args)) },
	}
	s.add(cmd, "longest wait for each message; the URL's timeouts, 30s by default, apply too")
	flags, m := cmd.Flags(), &s.template
	flags.BoolVar(&s.lines, "lines", false, "send each line of standard input as a message")
	flags.BoolVar(&s.binary, "bytes", false, "send bytes messages, not text")
	flags.StringArrayVarP(&s.properties, "property", "p", nil,
		"set a property, as `NAME[:TYPE]=VALUE`; TYPE is string (the default), bool, byte, short, int, long, float or double")
	flags.StringVar(&m.CorrelationID, "correlation-id", "", "JMSCorrelationID")
	flags.StringVar(&m.Type, "type", "", "JMSType")
	flags.StringVar(&s.replyTo, "reply-to", "", "JMSReplyTo, as a `DEST`")
	flags.StringVar(&m.Group, "group", "", "JMSXGroupID")
	flags.IntVar(&m.Priority, "priority", 4, "JMSPriority, from 0 to 9")
	flags.DurationVar(&m.TTL, "ttl", 0, "time after which the message expires")
	flags.DurationVar(&m.Delay, "delay", 0, "time for which the broker holds the message")
	flags.StringVar(&m.DedupKey, "dedup-key", "", "`key` by which the broker drops a repeat of this message")
	flags.BoolVar(&m.NonPersistent, "non-persistent", false, "let the broker lose the message in a restart")
	return cmd
}

func (s *sendCommand) run(cmd *cobra.Command, args []string) error {
	to, err := keelmq.ParseDestination(args[0])
	switch {
	case err != nil:
		return err
	case s.lines && len(args) == 2:
		return errors.New("--lines reads standard input, so it takes no BODY")
	case s.lines && s.template.DedupKey != "":
		return errors.New("with --lines, --dedup-key would make the broker drop every line but the first")
	}
	if err := s.completeTemplate(); err != nil {
		return err
	}
	client, err := s.connect(cmd)
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // every send has been waited for, or reported as unknown

	if s.lines {
		return s.sendLines(cmd.Context(), client, to, cmd.InOrStdin())
	}
	var body []byte
	if len(args) == 2 {
		body = []byte(args[1])
	} else if body, err = readBody(cmd.Context(), cmd.InOrStdin()); err != nil {
		return fmt.Errorf("read standard input: %w", err)
	}
	m, err := s.message(body, len(args) == 1)
	if err != nil {
		return err
	}
	ctx, cancel := s.bounded(cmd.Context())
	defer cancel()
	return client.Send(ctx, to, m)
}

// readBody gives way to an interrupt, which a read of standard input does not.
func readBody(ctx context.Context, input io.Reader) ([]byte, error) {
	var body []byte
	read := make(chan error, 1)
	go func() {
		var err error
		body, err = io.ReadAll(io.LimitReader(input, maxBodyBytes+1))
		read <- err
	}()
	select {
	case err := <-read:
		return body, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *sendCommand) completeTemplate() (err error) {
	m := &s.template
	if m.Kind = keelmq.KindText; s.binary {
		m.Kind = keelmq.KindBytes
	}
	if s.replyTo != "" {
		if m.ReplyTo, err = keelmq.ParseDestination(s.replyTo); err != nil {
			return fmt.Errorf("--reply-to: %w", err)
		}
	}
	m.Properties = map[string]any{}
	for _, property := range s.properties {
		name, value, err := parseProperty(property)
		if err != nil {
			return fmt.Errorf("--property %q: %w", property, err)
		}
		m.Properties[name] = value
	}
	return nil
}

func parseProperty(property string) (name string, value any, err error) {
	name, text, ok := strings.Cut(property, "=")
	if !ok {
		return "", nil, errors.New("write NAME=VALUE or NAME:TYPE=VALUE")
	}
	kind := "string"
	if i := strings.LastIndexByte(name, ':'); i >= 0 {
		name, kind = name[:i], name[i+1:]
	}
	var n int64
	var f float64
	switch strings.ToLower(kind) {
	case "string":
		value = text
	case "bool", "boolean":
		value, err = strconv.ParseBool(text)
	case "byte":
		n, err = strconv.ParseInt(text, 10, 8)
		value = int8(n)
	case "short":
		n, err = strconv.ParseInt(text, 10, 16)
		value = int16(n)
	case "int":
		n, err = strconv.ParseInt(text, 10, 32)
		value = int32(n)
	case "long":
		value, err = strconv.ParseInt(text, 10, 64)
	case "float":
		f, err = strconv.ParseFloat(text, 32)
		value = float32(f)
	case "double":
		value, err = strconv.ParseFloat(text, 64)
	default:
		return "", nil, fmt.Errorf("the type %q is not string, bool, byte, short, int, long, float or double", kind)
	}
	if err != nil {
		return "", nil, fmt.Errorf("the value is not of type %s: %w", kind, errors.Unwrap(err))
	}
	return name, value, nil
}

// message returns the message for a body. Some editors start a file with a byte order mark, which is not
// part of its text.
func (s *sendCommand) message(body []byte, startsFile bool) (*keelmq.Message, error) {
	switch {
	case len(body) > maxBodyBytes:
		return nil, fmt.Errorf("the body is over the limit of %d MiB", maxBodyBytes>>20)
	case !s.binary && !utf8.Valid(body):
		return nil, errors.New("the body is not UTF-8 text: convert it, or use --bytes")
	case !s.binary && startsFile:
		body = bytes.TrimPrefix(body, []byte("\ufeff"))
	}
	m := s.template
	m.Body = body
	return &m, nil
}

type sentLine struct {
	confirmation *keelmq.Confirmation
	err          error
}

// sendLines keeps many lines in flight, and stops at the first that fails. Input is read on a goroutine of
// its own, so that a failure is reported even while the input is idle.
func (s *sendCommand) sendLines(ctx context.Context, client *keelmq.Client, to keelmq.Destination, input io.Reader) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sent := make(chan sentLine, 1000)
	go func() {
		defer close(sent)
		scanner := bufio.NewScanner(input)
		scanner.Buffer(nil, maxBodyBytes)
		var line sentLine
		for first := true; line.err == nil; first = false {
			if scanner.Scan() {
				line = s.sendLine(ctx, client, to, scanner.Bytes(), first)
			} else if line = (sentLine{err: scanner.Err()}); line.err == nil {
				return
			}
			select {
			case sent <- line:
			case <-ctx.Done():
				return
			}
		}
	}()

	for number := 1; ; number++ {
		var line sentLine
		var more bool
		select {
		case line, more = <-sent:
		case <-ctx.Done():
		}
		switch {
		case !more && ctx.Err() != nil:
			return fmt.Errorf("interrupted: the lines before line %d are stored, and later ones may be", number)
		case !more:
			return nil
		case line.err != nil:
			return fmt.Errorf("line %d: %w (the lines before it are stored, and no later one)", number, line.err)
		}
		waitCtx, cancel := s.bounded(ctx)
		err := line.confirmation.Wait(waitCtx)
		if cancel(); err != nil {
			stop()
			abandon(ctx, sent)
			return fmt.Errorf("line %d: %w (the lines before it are stored, and later ones may be)", number, err)
		}
	}
}

func (s *sendCommand) sendLine(ctx context.Context, client *keelmq.Client, to keelmq.Destination, body []byte, first bool) sentLine {
	m, err := s.message(body, first)
	if err != nil {
		return sentLine{err: err}
	}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	confirmation, err := client.SendAsync(ctx, to, m)
	return sentLine{confirmation, err}
}

// abandon gives up the lines in flight, so that closing the client does not wait for them. ctx has ended.
func abandon(ctx context.Context, sent <-chan sentLine) {
	for len(sent) > 0 {
		if line := <-sent; line.err == nil {
			_ = line.confirmation.Wait(ctx) // the caller reports them all as unknown
		}
	}
}
