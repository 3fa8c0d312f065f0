package config

import (
	"encoding"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/keelmq/keelmq/internal/config/document"
)

// These limit how far YAML aliases can expand a small file.
const (
	maxValues     = 4 << 20
	maxTextBytes  = 2 * maxFileBytes
	maxMergeDepth = 20
)

// decoder fills a struct from YAML's nodes. The library's own decoding would name Go's
// types in its errors, and give no line for a value that a type refuses.
type decoder struct {
	// file is the name of a file or, with fromDocument, the label of an entry of the live settings.
	file         string
	fromDocument bool

	values, textBytes int
	// top has the value of each key at the top of the file.
	top map[string]*yaml.Node
	// sources says where the values of !env and !file came from.
	sources map[*yaml.Node]string
}

// Place is the file and line of a list entry, for Config.Check's errors. The decoder fills it in if the entry's
// last field is called Place.
type Place struct {
	File string
	Line int
}

// String returns only File for an entry of a document, which has no lines.
func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// where completes "is already".
func (p Place) where() string {
	if p.Line == 0 {
		return "in " + p.File
	}
	return fmt.Sprintf("on line %d", p.Line)
}

// checker is a struct that validates its fields together.
type checker interface{ check() error }

// optionalSection is a section that may be given as "off".
type optionalSection interface{ turnOff() }

func (d *decoder) errorAt(node *yaml.Node, path string, err error) error {
	if path == "" {
		return fmt.Errorf("%s: %w", Place{d.file, node.Line}, err)
	}
	return fmt.Errorf("%s: %s: %w", Place{d.file, node.Line}, path, err)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (d *decoder) resolve(node *yaml.Node) (*yaml.Node, error) {
	if d.values++; d.values > maxValues {
		return nil, d.errorAt(node, "", fmt.Errorf("with its aliases, the file has over %d values", maxValues))
	}
	return unaliased(node), nil
}

func (d *decoder) decode(node *yaml.Node, v reflect.Value, tag reflect.StructTag, path string) error {
	node, err := d.resolve(node)
	if err != nil {
		return err
	}
	if err := d.substitute(node); err != nil {
		return d.errorAt(node, path, err)
	}
	if d.textBytes += len(node.Value); d.textBytes > maxTextBytes {
		return d.errorAt(node, path, fmt.Errorf("with its aliases, the file has over %s", Size(maxTextBytes)))
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch _, text := v.Addr().Interface().(encoding.TextUnmarshaler); {
	case text && v.Kind() == reflect.Slice:
		return d.decodeCommaList(node, v, tag, path)
	case text:
		return d.decodeValue(node, v, tag, path)
	case v.Kind() == reflect.Slice:
		return d.decodeList(node, v, tag, path)
	}
	if section, ok := v.Addr().Interface().(optionalSection); ok && node.Kind == yaml.ScalarNode {
		if on := Bool(true); on.UnmarshalText([]byte(node.Value)) == nil && !on {
			section.turnOff()
			return nil
		}
	}
	if !isNull(node) {
		if err := d.decodeSection(node, v, path, 0); err != nil {
			return err
		}
	}
	if place := v.FieldByName("Place"); place.IsValid() {
		place.Set(reflect.ValueOf(Place{d.file, node.Line}))
	}
	if section, ok := v.Addr().Interface().(checker); ok {
		if err := section.check(); err != nil {
			return d.errorAt(node, path, err)
		}
	}
	return nil
}

var curlyQuoted = regexp.MustCompile(`^[“„‘].{0,80}`)

func (d *decoder) decodeValue(node *yaml.Node, v reflect.Value, tag reflect.StructTag, path string) error {
	var err error
	switch {
	case node.Kind != yaml.ScalarNode:
		err = errors.New("this takes one value, not a list or keys")
	case node.Style == yaml.FoldedStyle && node.Value == "":
		err = errors.New(`YAML gives > a meaning of its own: write ">" in quotes`)
	case node.Style == 0 && curlyQuoted.MatchString(node.Value):
		err = fmt.Errorf(`%s is in curly quotes, which YAML takes for letters: type " in their place`, curlyQuoted.FindString(node.Value))
	case isNull(node):
		err = errNoValue
	case node.Value == document.Hidden && v.Type() == reflect.TypeFor[PasswordHash]():
		err = errors.New(`the hash was left out of these settings: get them with "keelmq config show --hashes"`)
	case d.fromDocument && v.Type() == reflect.TypeFor[Path]() && !filepath.IsAbs(node.Value):
		err = fmt.Errorf("every node reads %s for itself, so give it as an absolute path", quote(node.Value))
	default:
		err = setText(v, tag, node.Value)
	}
	if err != nil {
		return d.errorAt(node, path, d.explainSource(node, err))
	}
	if p, ok := v.Addr().Interface().(*Path); ok && !filepath.IsAbs(string(*p)) {
		*p = Path(filepath.Join(filepath.Dir(d.file), string(*p)))
	}
	return nil
}

// decodeCommaList decodes a list that a flag would give with commas. A file may use commas too, or a YAML list.
func (d *decoder) decodeCommaList(node *yaml.Node, v reflect.Value, tag reflect.StructTag, path string) error {
	if isNull(node) {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return d.decodeValue(node, v, tag, path)
	}
	var texts []string
	listBytes := 0
	for _, item := range node.Content {
		item, err := d.resolve(item)
		if err != nil {
			return err
		}
		if err := d.substitute(item); err != nil {
			return d.errorAt(item, path, err)
		}
		if listBytes += len(item.Value); listBytes > maxFileBytes {
			return d.errorAt(node, path, fmt.Errorf("with its aliases, the list has over %s", Size(maxFileBytes)))
		}
		// Decode each item alone first, so that an error names the item's line.
		if err := d.decodeValue(item, v, tag, path); err != nil {
			return err
		}
		texts = append(texts, item.Value)
	}
	if v.SetZero(); texts == nil {
		return nil
	}
	return d.decodeValue(&yaml.Node{Kind: yaml.ScalarNode, Line: node.Line, Value: strings.Join(texts, ",")}, v, tag, path)
}

// decodeList treats a single item as a list of one. If the key has no value, the list stays as it is.
func (d *decoder) decodeList(node *yaml.Node, v reflect.Value, tag reflect.StructTag, path string) error {
	if isNull(node) {
		return nil
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.decode(item, v.Index(i), tag, path); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeSection(node *yaml.Node, v reflect.Value, path string, mergeDepth int) error {
	keys := keysOf(v.Type())
	if node.Kind != yaml.MappingNode {
		return d.errorAt(node, path, fmt.Errorf(`this takes keys with values, such as "%s: ..." (with a space after the colon)`, keys[0]))
	}
	// A section's own keys beat those that it merges, wherever the merge stands.
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag == "!!merge" {
			if err := d.merge(pair[1], v, path, mergeDepth+1); err != nil {
				return err
			}
		}
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Tag == "!!merge" {
			continue
		}
		i := slices.Index(keys, key.Value)
		if i < 0 {
			return d.errorAt(key, path, fmt.Errorf("unknown key %s%s", quote(key.Value), suggestKey(key.Value, keys)))
		}
		if first, twice := lines[key.Value]; twice {
			return d.errorAt(key, path, fmt.Errorf("%s is already set on line %d", key.Value, first))
		}
		lines[key.Value] = key.Line
		if path == "" && !d.fromDocument && !isNull(unaliased(pair[1])) {
			d.top[key.Value] = pair[1]
		}
		if err := d.decode(pair[1], v.Field(i), v.Type().Field(i).Tag, strings.TrimPrefix(path+"."+key.Value, ".")); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) merge(node *yaml.Node, v reflect.Value, path string, depth int) error {
	if depth > maxMergeDepth {
		return d.errorAt(node, path, fmt.Errorf("merges with << are nested over %d deep", maxMergeDepth))
	}
	node, err := d.resolve(node)
	if err != nil {
		return err
	}
	if node.Kind != yaml.SequenceNode {
		return d.decodeSection(node, v, path, depth)
	}
	for _, item := range slices.Backward(node.Content) {
		if err := d.merge(item, v, path, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// sectionKeys remembers the results of keysOf, which a large file needs for each of its entries.
var sectionKeys sync.Map

// keysOf returns the key of each field of a section. The caller must not change the result.
func keysOf(section reflect.Type) (keys []string) {
	if known, ok := sectionKeys.Load(section); ok {
		return known.([]string)
	}
	for field := range section.Fields() {
		if key := field.Tag.Get("key"); key != "" {
			keys = append(keys, key)
		}
	}
	sectionKeys.Store(section, keys)
	return keys
}
