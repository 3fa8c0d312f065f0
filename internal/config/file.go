package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 16 << 20

// ReadFile changes the settings that a YAML file names. A relative path in the
// file starts at the file's directory.
func (c *Config) ReadFile(name string) error {
	_, err := c.Load(name)
	return err
}

// Load is ReadFile, and also returns the file's live settings as a document.
func (c *Config) Load(name string) (File, error) {
	file, err := os.Open(name)
	if err != nil {
		return File{}, fmt.Errorf("cannot read the configuration: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return File{}, fmt.Errorf("cannot read the configuration: %w", err)
	}
	if len(data) > maxFileBytes {
		return File{}, fmt.Errorf("%s: a configuration may have at most %s", name, Size(maxFileBytes))
	}
	return c.Parse(name, data)
}

// Read is ReadFile for a file that is in memory.
func (c *Config) Read(name string, data []byte) error {
	_, err := c.Parse(name, data)
	return err
}

// Parse is Load for a file that is in memory.
func (c *Config) Parse(name string, data []byte) (File, error) {
	d := &decoder{file: name, top: map[string]*yaml.Node{}}
	if err := d.read(data, c); err != nil {
		return File{}, err
	}
	return d.contents(), nil
}

func (d *decoder) read(data []byte, c *Config) error {
	name := d.file
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
		return fmt.Errorf("%s:1: this is XML, and KeelMQ's configuration is YAML", name)
	}
	if err := noBreakSpace.find(name, data); err != nil {
		return err
	}
	documents, seen := yaml.NewDecoder(bytes.NewReader(data)), false
	for {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(name, data, err)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if seen {
			return d.errorAt(root, "", errors.New("a second document starts here: remove the --- before it"))
		}
		seen = true
		if err := d.decode(root, reflect.ValueOf(c).Elem(), "", ""); err != nil {
			return err
		}
	}
}

// A knownMistake is a mistake for which the YAML parser's own error is misleading, or names no line.
type knownMistake struct {
	line *regexp.Regexp
	text string
}

var (
	syntaxLine     = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	syntaxMistakes = []knownMistake{
		{regexp.MustCompile("(?m)^```"), "this line is Markdown's, from around an example: remove it and its twin"},
		{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "this line is indented with a tab: use spaces"},
		{regexp.MustCompile(`(?m)^[^#"'\n]*(: +|- +|\[ *|, *)(\*(\.|[\s,\]]|$)|> *[,\]}])`), `a wildcard at the start of a value needs quotes, as in "*.orders" or ">"`},
	}
	// YAML takes a no-break space for a letter, so the file may parse and mean something else.
	noBreakSpace = knownMistake{regexp.MustCompile(`(?m)^[ -]*([\w-]+:)?\x{a0}`), "this line has a no-break space, as text from a web page may: type a space in its place"}
)

func (s knownMistake) find(name string, data []byte) error {
	if at := s.line.FindIndex(data); at != nil {
		return fmt.Errorf("%s:%d: %s", name, 1+bytes.Count(data[:at[0]], []byte("\n")), s.text)
	}
	return nil
}

func syntaxError(name string, data []byte, err error) error {
	for _, mistake := range syntaxMistakes {
		if err := mistake.find(name, data); err != nil {
			return err
		}
	}
	if m := syntaxLine.FindStringSubmatch(err.Error()); m != nil && m[1] != "" {
		name += ":" + m[1]
	}
	return fmt.Errorf("%s: this is not valid YAML: %s", name, syntaxLine.ReplaceAllString(err.Error(), ""))
}
