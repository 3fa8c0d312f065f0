//go:build interop && linux

package soak

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// rolledBack is the label of the messages that must never arrive.
const rolledBack = "rolled-back"

// ledger is which messages were confirmed to their senders, and which have arrived.
type ledger struct {
	t *testing.T

	mu       sync.Mutex
	promised []string
	arrivals map[string]int
}

func newLedger(t *testing.T) *ledger { return &ledger{t: t, arrivals: map[string]int{}} }

func (l *ledger) confirmed(messages ...message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.promised = append(l.promised, labels(messages)...)
}

func labels(messages []message) (labels []string) {
	for _, m := range messages {
		labels = append(labels, m.label)
	}
	return labels
}

func (l *ledger) arrived(body string) {
	label, rest, _ := strings.Cut(body, " ")
	length, padding, _ := strings.Cut(rest, " ")
	if label == rolledBack || length != strconv.Itoa(len(padding)) || strings.Count(padding, ".") != len(padding) {
		l.t.Errorf("a message arrived that was rolled back, or is damaged: %.100q", body)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arrivals[strings.Clone(label)]++
}

func (l *ledger) await(ctx context.Context, messages ...message) error {
	return l.awaitLabels(ctx, labels(messages))
}

func (l *ledger) awaitLabels(ctx context.Context, missing []string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		l.mu.Lock()
		missing = slices.DeleteFunc(missing, func(label string) bool { return l.arrivals[label] > 0 })
		l.mu.Unlock()
		if len(missing) == 0 {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("%d confirmed messages have not arrived, such as %v", len(missing), missing[:min(len(missing), 10)])
		}
	}
}

// wantAllArrived is for when nobody sends any more.
func (l *ledger) wantAllArrived() {
	if err := l.awaitLabels(l.t.Context(), slices.Clone(l.promised)); err != nil {
		l.t.Error(err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	repeats := 0
	for _, count := range l.arrivals {
		repeats += count - 1
	}
	l.t.Logf("all %d confirmed messages arrived, with %d repeats", len(l.promised), repeats)
}
