package importconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

// placeholders holds the values for ${name} that do not come from Options.
type placeholders struct {
	// fromFiles holds the values from the properties files that the XML names. unread names a file that could not be
	// read.
	fromFiles map[string]string
	unread    string
	// workBytes counts the bytes that have been expanded so far.
	workBytes int
}

const (
	maxPlaceholderDepth = 20
	maxExpandedBytes    = 4 * maxFileBytes
	maxPropertiesFiles  = 100
)

// loadProperties reads the files of Spring's placeholder configurers. The first configurer that has a name gives its
// value, and within a configurer the last file. A value that an unread file might override is not used, since it may be
// a weak password that the file replaces.
func (c *converter) loadProperties(root *bean) {
	configurers, order := root.find(schema.TopLevel, "property-placeholder"), map[*bean]int64{}
	for _, b := range configurers {
		order[b] = c.number(b, "order", math.MaxInt32)
	}
	slices.SortStableFunc(configurers, func(a, b *bean) int { return cmp.Compare(order[a], order[b]) })
	count := 0
	for _, configurer := range configurers {
		ofBean, _ := configurer.raw("fileEncoding")
		ofElement, _ := configurer.raw("file-encoding")
		own, overridden := map[string]string{}, c.values.unread != ""
		if configurer.property("properties") != nil {
			configurer.ignore("properties")
			c.values.unread = cmp.Or(c.values.unread, "the configurer's own <properties>")
		}
		for _, location := range splitList(strings.Join(slices.Concat(configurer.list("location"), configurer.list("locations")), ",")) {
			if count++; count > maxPropertiesFiles {
				c.refuse(configurer.place(), "at most %d properties files are read", maxPropertiesFiles)
				return
			}
			if overridden {
				continue
			}
			name, err := c.expand(location, 0)
			var loaded *properties.Properties
			if err == nil {
				loaded, err = readProperties(c.locate(name), cmp.Or(ofBean, ofElement))
			}
			if err != nil {
				c.values.unread = location
				clear(own)
				continue
			}
			maps.Copy(own, loaded.Map())
		}
		maps.Copy(own, c.values.fromFiles)
		c.values.fromFiles = own
	}
}

// locate returns the path of one of Spring's resources. A relative name is looked for in ActiveMQ's conf directory,
// which is on its class path, then in its home directory, and then in the working directory.
func (c *converter) locate(resource string) string {
	conf := filepath.Dir(c.file)
	if name, ok := strings.CutPrefix(resource, "classpath:"); ok {
		return filepath.Join(conf, name)
	}
	name := filepath.Clean(strings.TrimPrefix(resource, "file:"))
	if filepath.IsAbs(name) {
		return name
	}
	for _, path := range []string{filepath.Join(conf, name), filepath.Join(conf, "..", name), name} {
		if _, err := os.Stat(path); err == nil {
			return absolute(path)
		}
	}
	return filepath.Join(conf, name)
}

// readNamedFile reads a file that another file names. It refuses a pipe or a device, which might never end.
func readNamedFile(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return readFile(name)
}

// readProperties reads ISO 8859-1, as Java does, unless it is given an encoding or the file has a byte order mark.
func readProperties(name, encodingName string) (*properties.Properties, error) {
	data, err := readNamedFile(name)
	if err != nil {
		return nil, err
	}
	var saved encoding.Encoding = charmap.ISO8859_1
	if encodingName != "" {
		if saved, err = htmlindex.Get(encodingName); err != nil {
			return nil, err
		}
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(saved.NewDecoder()), data); err != nil {
		return nil, err
	}
	return (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(data)
}

// expand fills in ${name}, ${name:default} and #{expression}.
func (c *converter) expand(text string, depth int) (string, error) {
	if c.values.workBytes += len(text) + 1; depth > maxPlaceholderDepth || c.values.workBytes > maxExpandedBytes {
		return "", errors.New("its placeholders refer to each other without end")
	}
	var out strings.Builder
	for {
		start, end := nextPlaceholder(text)
		if start < 0 {
			return out.String() + text, nil
		}
		value, err := c.resolve(text[start:end], depth+1)
		if err != nil {
			return "", err
		}
		out.WriteString(text[:start] + value)
		text = text[end:]
	}
}

// nextPlaceholder returns the bounds of the first placeholder, including any nested in it, or -1 if there is none.
func nextPlaceholder(text string) (start, end int) {
	open := 0
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '{' && open > 0:
			open++
		case text[i] == '{' && (text[i-1] == '$' || text[i-1] == '#'):
			start, open = i-1, 1
		case text[i] == '}' && open == 1:
			return start, i + 1
		case text[i] == '}' && open > 1:
			open--
		}
	}
	return -1, 0
}

func (c *converter) resolve(placeholder string, depth int) (string, error) {
	name := placeholder[2 : len(placeholder)-1]
	if placeholder[0] == '#' {
		if value, ok := c.options.Values[strings.TrimSpace(name)]; ok {
			return value, nil
		}
		return "", fmt.Errorf("%.100s is an expression for Spring: give its value with --set %.100q", placeholder, strings.TrimSpace(name)+"=VALUE")
	}
	name, fallback, hasFallback := strings.Cut(name, ":")
	if value, ok := c.options.Values[name]; ok {
		c.values.workBytes += len(value)
		return value, nil
	}
	if value, ok := c.values.fromFiles[name]; ok {
		return c.expand(value, depth)
	}
	if value, ok := c.fromSurroundings(name); ok {
		c.values.workBytes += len(value)
		return value, nil
	}
	switch unread := c.values.unread; {
	case unread != "":
		// Do not use the default. It may be a weak password that the unread file replaces.
		return "", fmt.Errorf("${%.100s} has no value here, and %.200s cannot be read: give it with --set %[1]s=VALUE", name, unread)
	case !hasFallback:
		return "", fmt.Errorf("${%.100s} has no value here: give it with --set %[1]s=VALUE", name)
	}
	c.mention(fmt.Sprintf("${%.100s} took its default", name))
	return c.expand(fallback, depth)
}

// fromSurroundings looks a name up in ActiveMQ's directories and the environment. It assumes that the XML is in
// ActiveMQ's conf directory.
func (c *converter) fromSurroundings(name string) (string, bool) {
	switch name {
	case "activemq.conf":
		return absolute(filepath.Dir(c.file)), true
	case "activemq.base", "activemq.home":
		return absolute(filepath.Join(filepath.Dir(c.file), "..")), true
	}
	if c.options.LookupEnv == nil {
		return "", false
	}
	return c.options.LookupEnv(name)
}
