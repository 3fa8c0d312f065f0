package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signalContext ends on SIGINT, SIGTERM or SIGHUP, so that a command can stop in order.
// A second SIGINT or SIGTERM ends the process at once.
func signalContext() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return ctx
	}
	// A closing terminal may send SIGHUP twice, so this handler stays for the life of the process.
	ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	return ctx
}

// outliveTerminal keeps a broker running when its terminal or the reader of its log goes away. systemd treats
// death by SIGHUP or SIGPIPE as a clean exit, and would not restart the broker.
func outliveTerminal() { signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE) }
