//go:build unix && interop

package docs

// interop says that the Debian packages of .ci/run are installed.
const interop = true
