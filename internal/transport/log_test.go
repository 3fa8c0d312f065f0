package transport

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestRefusalsThatWereLeftOutAreCountedWithoutALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := make(lines, 10)
		s := &Shared{Logger: slog.New(slog.NewTextHandler(logged, nil))}
		for bytes := range 4 {
			if _, ok := s.admitRefusal(refusalKind("q", fmt.Errorf("it takes %d bytes", bytes))); ok != (bytes == 0) {
				t.Errorf("refusal %d is logged: %v", bytes, ok)
			}
		}
		time.Sleep(3 * logPeriod)
		if len(logged) != 1 {
			t.Fatalf("got %d lines", len(logged))
		}
		if line := <-logged; !strings.HasSuffix(line, " omitted=3\n") {
			t.Errorf("got %q", line)
		}
	})
}
