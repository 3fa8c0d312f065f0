// Package upgrade runs this build beside the first release, which it builds from the
// repository's history. It needs the build tag interop, Linux, git and tar. See docs/format.md.
package upgrade
