package config

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
)

// LogFormat is how the lines of the log are written.
type LogFormat uint8

// The formats.
const (
	TextLog LogFormat = iota
	JSONLog
)

var logFormats = []string{TextLog: "text", JSONLog: "json"}

func (f *LogFormat) UnmarshalText(text []byte) error {
	for i, name := range logFormats {
		if strings.EqualFold(string(text), name) {
			*f = LogFormat(i)
			return nil
		}
	}
	return fmt.Errorf("%s is not a format%s", quote(string(text)), suggest(string(text), logFormats))
}

func (f LogFormat) String() string { return logFormats[f] }

// Logger returns a logger with the format and the level of the settings.
func (c *Config) Logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(c.LogLevel)}
	if c.LogFormat == TextLog {
		return slog.New(slog.NewTextHandler(out, options))
	}
	options.ReplaceAttr = asInText
	return slog.New(slog.NewJSONHandler(out, options))
}

// asInText gives a value the words that it has in a text log. JSON would have a duration's nanoseconds, or the fields of a name.
func asInText(_ []string, a slog.Attr) slog.Attr {
	switch kind := a.Value.Kind(); {
	case kind == slog.KindDuration, kind == slog.KindAny && a.Key != slog.LevelKey:
		return slog.String(a.Key, a.Value.String())
	}
	return a
}
