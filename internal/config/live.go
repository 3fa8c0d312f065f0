package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/keelmq/keelmq/internal/config/document"
)

// Live is a node's own settings together with one document of live settings. It never changes.
type Live struct {
	*Config
	Document document.Document
}

// With returns the same node's settings with another document. It checks each entry, and leaves the entries'
// agreement with one another and with the node's own settings to Check.
func (l Live) With(doc document.Document) (Live, error) {
	next := *l.Config
	fields := reflect.ValueOf(&next).Elem()
	keys := keysOf(fields.Type())
	for i, key := range keys {
		if slices.Contains(document.Sections, key) {
			fields.Field(i).SetZero()
		}
	}
	// Decoding 100,000 users takes a second, so those who are unchanged are copied. Users come first in a document.
	known := make(map[string]*User, len(l.Users))
	for i, e := range l.Document.Entries() {
		if e.Section == "users" {
			known[e.JSON] = &l.Users[i]
		}
	}
	next.Users = slices.Grow(next.Users, len(l.Users))
	for _, e := range doc.Entries() {
		if u := known[e.JSON]; u != nil && e.Section == "users" {
			next.Users = append(next.Users, *u)
			next.Users[len(next.Users)-1].Place = Place{File: e.Label}
			continue
		}
		i := slices.Index(keys, e.Section)
		if i < 0 {
			return Live{}, fmt.Errorf("this release has no setting %s", quote(e.Section))
		}
		target, node := fields.Field(i), nodeOf(e.Value())
		if e.IsItem() {
			target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
			target = target.Index(target.Len() - 1)
		}
		d := decoder{file: e.Label, fromDocument: true}
		if err := d.decode(node, target, fields.Type().Field(i).Tag, ""); err != nil {
			return Live{}, err
		}
	}
	return Live{Config: &next, Document: doc}, nil
}

func nodeOf(v *document.Value) *yaml.Node {
	switch {
	case v.Items != nil:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Items {
			node.Content = append(node.Content, nodeOf(item))
		}
		return node
	case v.Keys != nil:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range document.KeysOf(v) {
			node.Content = append(node.Content, nodeOf(&document.Value{Text: key}), nodeOf(v.Keys[key]))
		}
		return node
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: v.Text}
}

// File is what a file says, apart from the values that reading it has put into a Config.
type File struct {
	// Document is the file's live settings.
	Document document.Document
	// LiveKeys has the live keys that the file sets, even to an empty list.
	LiveKeys []string
	// NodeKeys has the other keys that the file sets, which are each node's own. Their values are only for comparing.
	NodeKeys map[string]string
	// Blank is set if the file gives no key a value, not even an empty list.
	Blank bool
}

// contents is called once the decoder has read a file without an error.
func (d *decoder) contents() (f File) {
	var b document.Builder
	f.NodeKeys, f.Blank = map[string]string{}, len(d.top) == 0
	for field := range reflect.TypeFor[Config]().Fields() {
		key := field.Tag.Get("key")
		if d.top[key] != nil && slices.Contains(document.Sections, key) {
			f.LiveKeys = append(f.LiveKeys, key)
		}
		switch node := d.top[key]; {
		case node == nil:
		case !slices.Contains(document.Sections, key):
			f.NodeKeys[key] = d.valueOf(node, field.Type, nil).String()
		case document.IsList(key):
			for _, item := range itemsOf(node) {
				b.Add(key, d.valueOf(item, field.Type.Elem(), nil))
			}
		default:
			b.Add(key, d.valueOf(node, field.Type, nil))
		}
	}
	f.Document = b.Document()
	return f
}

func unaliased(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// itemsOf treats a single item as a list of one.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node = unaliased(node); node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// valueOf follows decode, and returns a value without aliases, merges or relative paths. merged is what an
// earlier merge has given the same setting, or nil.
func (d *decoder) valueOf(node *yaml.Node, t reflect.Type, merged *document.Value) *document.Value {
	if node = unaliased(node); isNull(node) {
		return merged
	}
	if t.Kind() == reflect.Pointer {
		t, merged = t.Elem(), nil
	}
	isText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch {
	case t.Kind() == reflect.Slice && (!isText || node.Kind == yaml.SequenceNode):
		list := &document.Value{Items: []*document.Value{}}
		for _, item := range itemsOf(node) {
			if v := d.valueOf(item, t.Elem(), nil); v != nil {
				list.Items = append(list.Items, v)
			}
		}
		return list
	case t == reflect.TypeFor[Path]():
		path, _ := d.pathOf(strings.TrimSpace(node.Value)) // decode has checked it
		return &document.Value{Text: path}
	case node.Kind == yaml.ScalarNode:
		return &document.Value{Text: strings.TrimSpace(node.Value)}
	}
	if merged == nil || merged.Keys == nil {
		merged = &document.Value{Keys: map[string]*document.Value{}}
	}
	if node.Kind == yaml.SequenceNode { // the list of a merge
		for _, item := range slices.Backward(node.Content) {
			d.valueOf(item, t, merged)
		}
		return merged
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag == "!!merge" {
			d.valueOf(pair[1], t, merged)
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if key := pair[0].Value; pair[0].Tag != "!!merge" {
			if v := d.valueOf(pair[1], t.Field(slices.Index(keysOf(t), key)).Type, merged.Keys[key]); v != nil {
				merged.Keys[key] = v
			}
		}
	}
	return merged
}

// HasAccounts reports whether clients must log in.
func (c *Config) HasAccounts() bool { return c.hasAccounts() }
