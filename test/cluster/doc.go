// Package cluster tests three real nodes under faults, through the real Java client
// and the Go client. docs/clustering.md says how to run it.
//
// All but the checker's own tests need the build tag interop, Linux and root. They
// run in network and mount namespaces of their own, and leave the machine's alone.
package cluster
