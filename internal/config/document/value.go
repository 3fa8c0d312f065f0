package document

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Value is a text, a list or a set of keys. A nil *Value is a value that is not set.
type Value struct {
	Text string
	// Items is not nil for a list, and Keys is not nil for keys.
	Items []*Value
	Keys  map[string]*Value
}

// maxDepth is well above the nesting of any setting.
const maxDepth = 16

// parseValue reads JSON. Numbers and booleans become texts, and null is a value that is not set.
func parseValue(data []byte) (*Value, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return nil, err
	}
	return fromJSON(decoded, 0)
}

func fromJSON(decoded any, depth int) (*Value, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("values are nested over %d deep", maxDepth)
	}
	switch decoded := decoded.(type) {
	case nil:
		return nil, nil
	case string:
		return &Value{Text: strings.TrimSpace(decoded)}, nil
	case []any:
		v := &Value{Items: make([]*Value, len(decoded))}
		for i := range decoded {
			item, err := fromJSON(decoded[i], depth+1)
			if err != nil {
				return nil, err
			}
			v.Items[i] = cmp.Or(item, &Value{})
		}
		return v, nil
	case map[string]any:
		v := &Value{Keys: make(map[string]*Value, len(decoded))}
		for key := range decoded {
			item, err := fromJSON(decoded[key], depth+1)
			if err != nil {
				return nil, err
			} else if item != nil {
				v.Keys[key] = item
			}
		}
		return v, nil
	}
	return &Value{Text: fmt.Sprint(decoded)}, nil
}

// at returns the value of a key, or nil.
func (v *Value) at(key string) *Value {
	if v == nil {
		return nil
	}
	return v.Keys[key]
}

func (v *Value) isText() bool { return v != nil && v.Items == nil && v.Keys == nil }

// isSet reports whether v is a list of texts, or is not set. Such a list is compared and merged item by item.
func (v *Value) isSet() bool {
	return v == nil || v.Items != nil && !slices.ContainsFunc(v.Items, func(item *Value) bool { return !item.isText() })
}

// texts returns the items of a list of texts.
func (v *Value) texts() (texts []string) {
	if v != nil {
		for _, item := range v.Items {
			texts = append(texts, item.Text)
		}
	}
	return texts
}

func equal(a, b *Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Text == b.Text && (a.Items == nil) == (b.Items == nil) && (a.Keys == nil) == (b.Keys == nil) &&
		slices.EqualFunc(a.Items, b.Items, equal) && maps.EqualFunc(a.Keys, b.Keys, equal)
}

// namingKeys are the keys that say what an entry is for. They come first.
var namingKeys = []string{"name", "queue", "topic"}

// KeysOf returns the keys that any of the values has, in the order in which they are written.
func KeysOf(values ...*Value) (keys []string) {
	for _, v := range values {
		if v != nil {
			keys = slices.AppendSeq(keys, maps.Keys(v.Keys))
		}
	}
	slices.SortFunc(keys, func(a, b string) int {
		if first := slices.Contains(namingKeys, a); first != slices.Contains(namingKeys, b) {
			return map[bool]int{true: -1, false: 1}[first]
		}
		return strings.Compare(a, b)
	})
	return slices.Compact(keys)
}

// appendJSON writes equal values as equal bytes, on one line.
func (v *Value) appendJSON(b []byte) []byte {
	switch {
	case v.Items != nil:
		b = append(b, '[')
		for i, item := range v.Items {
			b = item.appendJSON(appendComma(b, i))
		}
		return append(b, ']')
	case v.Keys != nil:
		b = append(b, '{')
		for i, key := range KeysOf(v) {
			b = v.Keys[key].appendJSON(append(appendString(appendComma(b, i), key), ':'))
		}
		return append(b, '}')
	}
	return appendString(b, v.Text)
}

func appendComma(b []byte, index int) []byte {
	if index > 0 {
		return append(b, ',')
	}
	return b
}

func appendString(b []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(b, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(b, quoted...)
}

// plainText matches the texts that need no quotes in YAML, in a list with brackets or outside one.
var plainText = regexp.MustCompile(`^[\w$/]([\w$/.*>%@=+-]|:[\w/])*$`)

func quoteYAML(text string) string {
	if plainText.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text) // YAML has all of Go's escapes
}

// String returns the value as YAML on one line.
func (v *Value) String() string {
	var parts []string
	switch {
	case v.Items != nil:
		for _, item := range v.Items {
			parts = append(parts, item.String())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case v.Keys != nil:
		for _, key := range KeysOf(v) {
			parts = append(parts, quoteYAML(key)+": "+v.Keys[key].String())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return quoteYAML(v.Text)
}

// Hidden stands for a password's hash that has been left out.
const Hidden = "(hidden)"

func isSecret(key string) bool { return strings.HasSuffix(key, "password-hash") }

// withoutSecrets returns a copy with Hidden in place of each hash.
func (v *Value) withoutSecrets() *Value {
	if v == nil || v.Keys == nil {
		return v
	}
	hidden := &Value{Keys: maps.Clone(v.Keys)}
	for key := range v.Keys {
		if isSecret(key) {
			hidden.Keys[key] = &Value{Text: Hidden}
		}
	}
	return hidden
}
