package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxValueFileBytes is the limit on a file that holds one value.
const maxValueFileBytes = 64 << 10

// substitute replaces "!env NAME" and "!file PATH" with the value that they name.
func (d *decoder) substitute(node *yaml.Node) error {
	tag, name := node.Tag, strings.TrimSpace(node.Value)
	var text string
	switch {
	case !strings.HasPrefix(tag, "!") || strings.HasPrefix(tag, "!!") || tag == "!":
		return nil
	case tag != "!env" && tag != "!file":
		return fmt.Errorf(`%s is neither !env nor !file: put a value that starts with "!" in quotes`, quote(tag))
	case node.Kind != yaml.ScalarNode || name == "":
		return errors.New("write !env NAME for an environment variable, or !file PATH for a file")
	case tag == "!env" && strings.HasPrefix(name, "$"):
		return errors.New("after !env, give the variable's name without a $")
	case tag == "!env":
		if text = strings.TrimSpace(os.Getenv(name)); text == "" {
			return fmt.Errorf("the environment variable %s is not set, or is empty", quote(name))
		}
	default:
		path, err := d.pathOf(name)
		if err == nil {
			text, err = readValueFile(path)
		}
		if err != nil {
			return err
		}
	}
	if d.sources == nil {
		d.sources = map[*yaml.Node]string{}
	}
	d.sources[node] = tag + " " + quote(name)
	node.Tag, node.Style, node.Value = "!!str", yaml.DoubleQuotedStyle, text
	return nil
}

// pathOf returns the absolute form of a path in the file.
func (d *decoder) pathOf(text string) (string, error) {
	var path Path
	if err := path.UnmarshalText([]byte(text)); err != nil || filepath.IsAbs(string(path)) {
		return string(path), err
	}
	return filepath.Abs(filepath.Join(filepath.Dir(d.file), string(path)))
}

// readValueFile drops a byte order mark and the white space around the value, and reads UTF-16 too.
func readValueFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the value: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxValueFileBytes+1))
	switch err = errors.Join(err, file.Close()); {
	case err != nil:
		return "", fmt.Errorf("cannot read the value: %w", err)
	case len(data) > maxValueFileBytes:
		return "", fmt.Errorf("%s has over %s, which is too much for one value", path, Size(maxValueFileBytes))
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark", path)
	case len(bytes.TrimSpace(data)) == 0:
		return "", fmt.Errorf("%s is empty", path)
	}
	return string(bytes.TrimSpace(data)), nil
}

// explainSource names where a bad value came from. It leaves out a value from outside the file, which may be a secret.
func (d *decoder) explainSource(node *yaml.Node, err error) error {
	if source := d.sources[node]; source != "" {
		return fmt.Errorf("with %s: %s", source, strings.ReplaceAll(err.Error(), quote(node.Value), "the value"))
	}
	if name, ok := strings.CutPrefix(node.Value, "${"); ok && strings.HasSuffix(name, "}") {
		return fmt.Errorf("%w (for an environment variable, write !env NAME)", err)
	}
	return err
}
