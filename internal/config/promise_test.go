package config

import (
	"reflect"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testpromise"
)

func TestPromisedKeysRemain(t *testing.T) {
	var lines []string
	var visit func(path string, typ reflect.Type)
	visit = func(path string, typ reflect.Type) {
		if typ.Kind() == reflect.Slice {
			visit(path+"[]", typ.Elem())
		}
		if typ.Kind() == reflect.Pointer {
			visit(path, typ.Elem())
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		for field := range typ.Fields() {
			if key := field.Tag.Get("key"); key != "" {
				if path != "" {
					key = path + "." + key
				}
				lines = append(lines, key)
				visit(key, field.Type)
			}
		}
	}
	visit("", reflect.TypeFor[Config]())
	testpromise.Keep(t, "../../api/configuration.txt", lines)
}
