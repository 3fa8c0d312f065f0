// Command floor is the least that a broker can do for a real OpenWire client. One thread reads messages, appends the
// persistent ones to a file, syncs it, and then answers the senders and relays the messages to the consumers.
//
// The benchmarks measure KeelMQ against it, because its rate includes what no broker can avoid: the clients, the
// sockets and the sync. It is not a broker. It keeps no queue, never reads its file, drops acknowledgements unread,
// and blocks while a client does not read.
//
//	floor DATA_DIR OPENWIRE_PORT
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
)

func main() {
	fmt.Fprintln(os.Stderr, "floor:", run(os.Args[1:]))
	os.Exit(1)
}

// run returns only if it fails.
func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: floor DATA_DIR OPENWIRE_PORT")
	}
	port, err := strconv.ParseUint(args[1], 10, 16)
	if err != nil {
		return fmt.Errorf("read the port: %w", err)
	}
	debug.SetGCPercent(400) // the live heap is so small that the default would collect every few thousand messages
	journal, err := createJournal(args[0])
	if err != nil {
		return err
	}
	s, err := listen(int(port), journal)
	if err != nil {
		return err
	}
	for err == nil {
		err = s.step()
	}
	return err
}
