package raftlog

import (
	"context"
	"fmt"
	"log/slog"
)

// failure is a panic that carries an error out through Raft, which has no other
// way to report a failed read or a broken invariant.
type failure struct{ err error }

// guard runs a call into Raft unless the log has failed.
func (l *Log) guard(call func() error) (err error) {
	if l.err != nil {
		return l.err
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = l.fail(r.err)
		default:
			panic(r)
		}
	}()
	return call()
}

// fail makes every later call return err, unless err is nil or the log has already failed.
func (l *Log) fail(err error) error {
	if l.err == nil {
		l.err = err
	}
	return err
}

// raftLogger adapts slog for Raft. Raft's info lines are logged at the debug level.
type raftLogger struct{ logger *slog.Logger }

func (r raftLogger) logf(level slog.Level, format string, v []any) {
	if ctx := context.Background(); r.logger.Enabled(ctx, level) {
		r.logger.Log(ctx, level, "raft", "event", fmt.Sprintf(format, v...))
	}
}

func (r raftLogger) Debug(...any)                     {}
func (r raftLogger) Debugf(string, ...any)            {}
func (r raftLogger) Info(v ...any)                    { r.Infof("%s", fmt.Sprint(v...)) }
func (r raftLogger) Infof(format string, v ...any)    { r.logf(slog.LevelDebug, format, v) }
func (r raftLogger) Warning(v ...any)                 { r.Warningf("%s", fmt.Sprint(v...)) }
func (r raftLogger) Warningf(format string, v ...any) { r.logf(slog.LevelWarn, format, v) }
func (r raftLogger) Error(v ...any)                   { r.Errorf("%s", fmt.Sprint(v...)) }
func (r raftLogger) Errorf(format string, v ...any)   { r.logf(slog.LevelError, format, v) }
func (r raftLogger) Fatal(v ...any)                   { r.Panic(v...) }
func (r raftLogger) Fatalf(format string, v ...any)   { r.Panicf(format, v...) }
func (r raftLogger) Panic(v ...any)                   { r.Panicf("%s", fmt.Sprint(v...)) }
func (r raftLogger) Panicf(format string, v ...any) {
	panic(failure{fmt.Errorf("raft found a broken invariant: %s", fmt.Sprintf(format, v...))})
}
