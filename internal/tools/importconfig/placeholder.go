package importconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/htmlindex"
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

// loadProperties reads the files of Spring's placeholder configurers.
func (c *converter) loadProperties(document *element) {
	c.values.fromFiles = map[string]string{}
	var locations []*element
	encodings := map[*element]string{}
	document.walk(func(e *element) bool {
		var class string
		if e.name == "bean" {
			class, _ = e.raw("class")
		}
		if e.name != "property-placeholder" && !strings.HasSuffix(strings.TrimSpace(class), "PlaceholderConfigurer") {
			return e.name == "" || e.name == "beans"
		}
		first := len(locations)
		if list, ok := e.raw("location"); ok {
			locations = append(locations, &element{name: e.name, line: e.line, text: []byte(list)})
		}
		for _, list := range e.find("locations") {
			locations = append(append(locations, list), list.find("value", "array")...)
		}
		ofBean, _ := e.raw("fileEncoding")
		ofElement, _ := e.raw("file-encoding")
		for _, list := range locations[first:] {
			encodings[list] = cmp.Or(ofBean, ofElement)
		}
		if len(e.find("properties")) > 0 {
			c.values.unread = "the configurer's own <properties>"
		}
		e.dismiss()
		return false
	})
	count := 0
	for _, e := range locations {
		for location := range strings.SplitSeq(string(e.text), ",") {
			if location = strings.TrimSpace(location); location == "" {
				continue
			}
			if count++; count > maxPropertiesFiles {
				c.refuse(e, "at most %d properties files are read", maxPropertiesFiles)
				return
			}
			if c.loadPropertiesFile(e, location, encodings[e]) != nil {
				c.values.unread = location
			}
		}
	}
}

// loadPropertiesFile reads ISO 8859-1, as Java does, unless it is given an encoding.
func (c *converter) loadPropertiesFile(e *element, location, encoding string) error {
	name, err := c.expand(e, location, 0)
	if err != nil {
		return err
	}
	// ActiveMQ's conf directory is on its class path.
	if rest, ok := strings.CutPrefix(name, "classpath:"); ok {
		name = filepath.Join(filepath.Dir(c.file), rest)
	}
	name = strings.TrimPrefix(name, "file:")
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return os.ErrNotExist
	}
	data, err := readFile(name)
	if err != nil {
		return err
	}
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}
	if encoding != "" {
		named, err := htmlindex.Get(encoding)
		if err != nil {
			return err
		}
		if data, err = named.NewDecoder().Bytes(data); err != nil {
			return err
		}
		loader.Encoding = properties.UTF8
	}
	loaded, err := loader.LoadBytes(data)
	if err == nil {
		maps.Copy(c.values.fromFiles, loaded.Map())
	}
	return err
}

// expand fills in ${name}, ${name:default} and #{expression}. e is the element that has the text.
func (c *converter) expand(e *element, text string, depth int) (string, error) {
	if c.values.workBytes += len(text) + 1; depth > maxPlaceholderDepth || c.values.workBytes > maxExpandedBytes {
		return "", errors.New("its placeholders refer to each other without end")
	}
	var out strings.Builder
	for {
		start, end := nextPlaceholder(text)
		if start < 0 {
			return out.String() + text, nil
		}
		value, err := c.resolve(e, text[start:end], depth+1)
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

func (c *converter) resolve(e *element, placeholder string, depth int) (string, error) {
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
		return c.expand(e, value, depth)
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
	c.note(e, "${%.100s} took its default: if ActiveMQ is started with another value, give that with --set", name)
	return c.expand(e, fallback, depth)
}

// fromSurroundings looks a name up in ActiveMQ's directories and the environment. It assumes that the XML is in
// ActiveMQ's conf directory.
func (c *converter) fromSurroundings(name string) (string, bool) {
	switch name {
	case "activemq.conf":
		return filepath.Dir(c.file), true
	case "activemq.base", "activemq.home":
		return filepath.Join(filepath.Dir(c.file), ".."), true
	}
	if c.options.LookupEnv == nil {
		return "", false
	}
	return c.options.LookupEnv(name)
}
