// Package scripted tests the Go client against a scripted peer, for what a real broker cannot be made to do on
// demand. The tests with real brokers are in the directory above.
package scripted
