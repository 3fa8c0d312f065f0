// Package docs tests the manual: every link and code block of every Markdown file, and the commands and
// paths quoted in its text. docs/contributing.md says how each kind of block is checked.
//
// A block that needs Java, ActiveMQ or a program such as curl runs only with the build tag interop.
//
// It is a module of its own, so that its parsers stay out of the module graph of the client's users. Go's test cache
// overlooks files outside the module, so run it as "go test -C test/docs": with no package named, nothing is cached.
package docs
