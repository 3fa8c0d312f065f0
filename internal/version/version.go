// Package version says which KeelMQ this is.
package version

import (
	"runtime/debug"
	"sync"
)

const module = "github.com/keelmq/keelmq"

// String returns the version that the Go tool stamped on the module, or "devel".
var String = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
})
