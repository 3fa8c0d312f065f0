// Package version says which KeelMQ this is.
package version

import (
	"runtime/debug"
	"sync"
)

const module = "github.com/keelmq/keelmq"

// unknown is the version of source that the Go tool cannot vouch for.
const unknown = "devel"

// String returns the version that the Go tool stamped on the module, or "devel". No constant
// in the source states a version, so none can be out of date.
var String = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	return of(info)
})

func of(info *debug.BuildInfo) string {
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path != module {
			continue
		}
		// A replaced module still carries the version that was asked for.
		if m.Replace != nil {
			m = m.Replace
		}
		if m.Path == module && m.Version != "" && m.Version != "(devel)" {
			return m.Version
		}
	}
	return unknown
}
