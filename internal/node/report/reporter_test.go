package report_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node/report"
)

type leader struct {
	mu              sync.Mutex
	away            bool
	entries, events uint64
}

func (l *leader) store(_ context.Context, events []model.AuditEvent) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.away {
		return errors.New("there is no leader")
	}
	for _, e := range events {
		l.entries, l.events = l.entries+1, l.events+max(e.Omitted, 1)
	}
	return nil
}

func guess(host int) model.AuditEvent {
	return model.Actor{User: "ann", Address: fmt.Sprintf("host%d:1", host)}.Event(model.AuditLogin, "", "").Ended(errors.New("wrong"))
}

func TestRefusalsOutlastALongTimeWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{away: true}
		r := report.Start("b", slog.New(slog.DiscardHandler), l.store)
		defer r.Close()
		for i := range 6000 {
			r.Report(guess(i % 150))
			time.Sleep(100 * time.Millisecond)
		}
		l.mu.Lock()
		l.away = false
		l.mu.Unlock()
		time.Sleep(2 * time.Minute)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.events != 6000 || l.entries > 750 {
			t.Errorf("%d entries stand for %d events", l.entries, l.events)
		}
	})
}

func TestCloseStoresTheCountOfTheLastPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{}
		r := report.Start("b", slog.New(slog.DiscardHandler), l.store)
		for range 10 {
			r.Report(guess(1))
		}
		if r.Close(); l.entries != 2 || l.events != 10 {
			t.Errorf("%d entries stand for %d events", l.entries, l.events)
		}
	})
}
