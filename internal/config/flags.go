package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Flag is a setting that has a flag and a variable as well as a key.
type Flag struct {
	// Name has no leading dashes.
	Name, Usage string
	// Default is the setting's value when Flags was called. Kind is the name of its type, in lower case.
	Default, Kind string

	value reflect.Value
	tag   reflect.StructTag
}

// Variable returns the name of the environment variable that stands for a flag.
func Variable(flag string) string {
	return "KEELMQ_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Flags lists the flags, in the order of the fields.
func (c *Config) Flags() []Flag {
	flags := flagsOf(reflect.ValueOf(c).Elem(), "")
	for _, s := range c.shortForms() {
		i := slices.IndexFunc(flags, func(f Flag) bool { return f.Name == string(s.protocol) })
		flags[i].Default = string(cmp.Or(s.address, c.defaultAddress(s)))
	}
	return flags
}

func flagsOf(section reflect.Value, prefix string) (flags []Flag) {
	for field, value := range section.Fields() {
		key := field.Tag.Get("key")
		if usage := field.Tag.Get("flag"); usage != "" {
			flags = append(flags, Flag{
				Name: prefix + key, Usage: usage, Default: fmt.Sprint(value), Kind: strings.ToLower(field.Type.Name()),
				value: value, tag: field.Tag,
			})
		} else if key != "" && value.Kind() == reflect.Struct {
			flags = append(flags, flagsOf(value, prefix+key+"-")...)
		}
	}
	return flags
}

// Set gives a value to the setting with the given flag. The caller's error should say where the value came from.
func (c *Config) Set(flag, text string) error {
	var names []string
	for _, f := range c.Flags() {
		if f.Name == flag {
			return setText(f.value, f.tag, text)
		}
		names = append(names, f.Name)
	}
	return fmt.Errorf("there is no such setting%s", suggest(flag, names))
}
