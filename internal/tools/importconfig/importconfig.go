// Package importconfig turns ActiveMQ Classic's activemq.xml into KeelMQ's configuration.
//
// A setting that KeelMQ lacks is left out and listed. A security setting is never left out: either it is carried over
// or the file is refused. So is any unknown setting that might restrict clients.
package importconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/keelmq/keelmq/internal/config"
)

// Options supply the values that ActiveMQ gets from outside the XML.
type Options struct {
	// Values fill in ${name} and #{name}. They take precedence over properties files and the environment.
	Values map[string]string
	// LookupEnv may be nil.
	LookupEnv func(string) (string, bool)
	// These PEM files take the place of Java's key stores.
	TLSCert, TLSKey, TLSClientCA string
}

// Result is a converted file.
type Result struct {
	// YAML starts with the notes, as comments.
	YAML []byte
	// Notes say what was left out or changed, one line each, in the order of the file.
	Notes []string
}

// settings is the part of config.Config that is written, as text.
type settings struct {
	Name          string          `yaml:"name,omitempty"`
	OpenWire      string          `yaml:"openwire"`
	STOMP         string          `yaml:"stomp"`
	WebSocket     string          `yaml:"websocket,omitempty"`
	Memory        string          `yaml:"memory,omitempty"`
	MaxFrameSize  string          `yaml:"max-frame-size,omitempty"`
	Limits        limits          `yaml:"limits,omitempty"`
	TLS           tlsSettings     `yaml:"tls,omitempty"`
	Anonymous     bool            `yaml:"anonymous,omitempty"`
	Users         []user          `yaml:"users,omitempty"`
	Groups        []*group        `yaml:"groups,omitempty"`
	VirtualTopics *[]virtualTopic `yaml:"virtual-topics,omitempty"`
	Policies      []policy        `yaml:"policies,omitempty"`
}

type limits struct {
	Connections int64 `yaml:"connections,omitempty"`
}

type converter struct {
	file    string
	options Options
	values  placeholders
	out     settings
	grants  int

	notes, refusals []remark
}

type remark struct {
	line int
	text string
}

const maxFileBytes = 4 << 20

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err = errors.Join(err, file.Close()); err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("%s is larger than %s", name, config.Size(maxFileBytes))
	}
	return data, err
}

// Convert reads an activemq.xml. The result has passed the same checks that the broker makes of its configuration.
func Convert(file string, options Options) (*Result, error) {
	data, err := readFile(file)
	if err != nil {
		return nil, err
	}
	document, err := parseXML(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	c := &converter{file: file, options: options}
	broker, err := c.findBroker(document)
	if err != nil {
		return nil, err
	}
	c.loadProperties(document)
	c.out.Name, _ = c.text(broker, "brokerName")
	c.convertAccess(broker)
	c.convertConnectors(broker)
	c.convertLimits(broker)
	c.convertPolicies(broker)
	c.convertRedelivery(broker)
	c.convertVirtualDestinations(broker)
	c.refuseUnknownGuards(broker)
	c.listLeftovers(document)
	if len(c.refusals) > 0 {
		return nil, c.refusal()
	}
	return c.result()
}

func (c *converter) findBroker(document *element) (*element, error) {
	brokers := document.find("broker", "beans")
	switch {
	case len(document.children) == 0:
		return nil, fmt.Errorf("%s is empty, or is not XML: give ActiveMQ's conf/activemq.xml", c.file)
	case len(brokers) > 1:
		return nil, fmt.Errorf("%s:%d: <broker>: this is a second broker: give each a file of its own", c.file, brokers[1].line)
	case len(brokers) == 0 || len(brokers[0].find("server")) > 0:
		return nil, fmt.Errorf("%s has no <broker> of ActiveMQ Classic: give its conf/activemq.xml (Artemis's files cannot be imported)", c.file)
	}
	return brokers[0], nil
}

func newRemark(e *element, format string, args ...any) remark {
	// A note becomes a YAML comment, so text from the XML must not be able to end the line.
	return remark{e.line, strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, "<"+e.name+">: "+fmt.Sprintf(format, args...))}
}

func (c *converter) note(e *element, format string, args ...any) {
	c.notes = append(c.notes, newRemark(e, format, args...))
}

// skip leaves an element out, and says why.
func (c *converter) skip(e *element, format string, args ...any) {
	e.dismiss()
	c.note(e, "left out: "+format, args...)
}

func (c *converter) refuse(e *element, format string, args ...any) {
	c.refusals = append(c.refusals, newRemark(e, format, args...))
}

func inOrder(remarks []remark) []remark {
	slices.SortStableFunc(remarks, func(a, b remark) int { return cmp.Compare(a.line, b.line) })
	return slices.Compact(remarks)
}

const maxRefusalsShown = 10

func (c *converter) refusal() error {
	var errs []error
	refusals := inOrder(c.refusals)
	for _, r := range refusals[:min(len(refusals), maxRefusalsShown)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s", c.file, r.line, r.text))
	}
	if more := len(refusals) - maxRefusalsShown; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}

func (c *converter) result() (*Result, error) {
	result, out := &Result{}, bytes.NewBufferString("# Converted from ActiveMQ's configuration by keelmq import-config.\n")
	if len(c.notes) > 0 {
		out.WriteString("#\n# What was left out or changed:\n")
	}
	for _, n := range inOrder(c.notes) {
		text := fmt.Sprintf("line %d: %s", n.line, n.text)
		result.Notes = append(result.Notes, text)
		fmt.Fprintf(out, "#   %s\n", text)
	}
	out.WriteByte('\n')
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(c.out), encoder.Close()); err != nil {
		return nil, err
	}
	result.YAML = out.Bytes()
	trial := config.Default()
	err := trial.Read("the converted file", result.YAML)
	if err == nil {
		err = trial.Check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s asks for what KeelMQ would refuse: %w", c.file, err)
	}
	return result, nil
}

// exact returns a setting with its placeholders filled in. If they cannot be, the file is refused.
func (c *converter) exact(e *element, name string) (string, bool) {
	raw, ok := e.raw(name)
	if !ok {
		return "", false
	}
	value, err := c.expand(e, raw, 0)
	if err != nil {
		c.refuse(e, "%s: %v", name, err)
	}
	return value, err == nil
}

// text is like exact, but trims the space around the value.
func (c *converter) text(e *element, name string) (string, bool) {
	value, ok := c.exact(e, name)
	return strings.TrimSpace(value), ok
}

func (c *converter) flag(e *element, name string, fallback bool) bool {
	value := config.Bool(fallback)
	if text, ok := c.text(e, name); ok {
		if err := value.UnmarshalText([]byte(text)); err != nil {
			c.refuse(e, "%s: %v", name, err)
		}
	}
	return bool(value)
}

func (c *converter) number(e *element, name string, fallback int64) int64 {
	text, ok := c.text(e, name)
	if !ok {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		c.refuse(e, "%s: %.40q is not a whole number", name, text)
	}
	return n
}

var guardName = regexp.MustCompile(`(?i)authenticat|authoriz|allowlist|denylist|^plugins$`)

// refuseUnknownGuards refuses any unused element or attribute that might restrict clients, wherever it is in the
// file.
func (c *converter) refuseUnknownGuards(broker *element) {
	broker.walk(func(e *element) bool {
		if !e.used && guardName.MatchString(e.name) {
			c.refuse(e, wouldOpen)
			return false
		}
		for _, a := range e.attributes {
			// This one only says what goes into JMSXUserID.
			if !a.used && guardName.MatchString(a.name) && !strings.HasPrefix(a.name, "useAuthenticatedPrincipal") {
				c.refuse(e, "%s: %s", a.name, wouldOpen)
			}
		}
		return true
	})
}

const wouldOpen = "this may restrict clients, and KeelMQ cannot do the same, so leaving it out could open the broker"
