package config

import (
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/watchdog"
)

var errNoValue = errors.New("the value is missing")

// setText parses text into a setting, and checks the bounds in the setting's tag.
func setText(v reflect.Value, tag reflect.StructTag, text string) error {
	if text = strings.TrimSpace(text); text == "" {
		return errNoValue
	}
	value, err := parse(v.Type(), text)
	if err != nil {
		return err
	}
	for _, bound := range []struct {
		tag, words string
		sign       int64
	}{{"min", "too small: the least", -1}, {"max", "too large: the most", 1}} {
		if limitText := tag.Get(bound.tag); limitText != "" {
			limit, err := parse(v.Type(), limitText)
			if err != nil {
				return err
			}
			if (value.Int()-limit.Int())*bound.sign > 0 {
				return fmt.Errorf("%v is %s is %s", value, bound.words, limitText)
			}
		}
	}
	v.Set(value)
	return nil
}

func parse(t reflect.Type, text string) (reflect.Value, error) {
	v := reflect.New(t)
	return v.Elem(), v.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
}

// Bool is yes or no, in any of YAML's spellings.
type Bool bool

func (b *Bool) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true", "yes", "on", "1":
		*b = true
	case "false", "no", "off", "0":
		*b = false
	default:
		return fmt.Errorf("%s is neither true nor false", quote(string(text)))
	}
	return nil
}

// Name is text on one line.
type Name string

func (n *Name) UnmarshalText(text []byte) error {
	if len(text) > model.MaxNameBytes {
		return fmt.Errorf("a name may have at most %d bytes", model.MaxNameBytes)
	}
	if strings.ContainsAny(string(text), "\r\n\x00") {
		return fmt.Errorf("%s must be on one line", quote(string(text)))
	}
	*n = Name(text)
	return nil
}

// Path names a file or a directory.
type Path string

func (p *Path) UnmarshalText(text []byte) error {
	*p = Path(text)
	if rest, ok := strings.CutPrefix(string(text), "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("cannot tell what ~ stands for: %w", err)
		}
		*p = Path(filepath.Join(home, rest))
	}
	return nil
}

// Address is a host and a port to listen on, or Off.
type Address string

// Off is the address of a listener that is turned off.
const Off Address = "off"

func (a *Address) UnmarshalText(text []byte) error {
	address := string(text)
	if strings.EqualFold(address, string(Off)) || strings.EqualFold(address, "false") {
		*a = Off
		return nil
	}
	if strings.Contains(address, "@") {
		return errors.New("an address to listen on takes no user name or password: give only HOST:PORT")
	}
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		if scheme = strings.ToLower(scheme); scheme != "tcp" && scheme != "stomp" && scheme != "http" {
			return fmt.Errorf("%s is a URL: give only HOST:PORT, and turn TLS on with tls.cert and tls.key", quote(address))
		}
		address = strings.TrimSuffix(rest, "/")
	}
	if strings.Contains(address, "?") {
		return fmt.Errorf("%s has options: give only HOST:PORT", quote(string(text)))
	}
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, " /\t\r\n") {
		return fmt.Errorf("%s is not an address: write HOST:PORT, such as 127.0.0.1:61616 or [::1]:61616, or off", quote(string(text)))
	}
	if _, err := strconv.ParseUint(port, 10, 16); errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("%s is not a port: those run from 0 to 65535", quote(port))
	} else if err != nil {
		// The text is not quoted, because in "user:password" it is the password.
		return errors.New("the text after the last colon is not a port: those run from 0 to 65535")
	}
	*a = Address(address)
	return nil
}

// WatchdogPolicy is a watchdog.Policy.
type WatchdogPolicy watchdog.Policy

func (p *WatchdogPolicy) UnmarshalText(text []byte) error {
	policy, err := watchdog.ParsePolicy(string(text))
	if err != nil {
		return fmt.Errorf("%s is not a policy%s", quote(string(text)), suggest(string(text), []string{"log", "shutdown", "halt", "off"}))
	}
	*p = WatchdogPolicy(policy)
	return nil
}

// TimeZone is a name from the IANA database.
type TimeZone struct{ *time.Location }

func (z *TimeZone) UnmarshalText(text []byte) error {
	name := string(text)
	for _, special := range []string{"UTC", "Local"} {
		if strings.EqualFold(name, special) {
			name = special
		}
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return fmt.Errorf("%s is not a time zone: write one like UTC, Europe/Paris or America/New_York", quote(name))
	}
	z.Location = location
	return nil
}

// LogLevel is a slog.Level.
type LogLevel slog.Level

func (l *LogLevel) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "warning") {
		text = []byte("warn")
	}
	if (*slog.Level)(l).UnmarshalText(text) != nil {
		return fmt.Errorf("%s is not a level%s", quote(string(text)), suggest(string(text), []string{"debug", "info", "warn", "error"}))
	}
	return nil
}

func (l LogLevel) String() string { return strings.ToLower(slog.Level(l).String()) }
