package audit

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// The limits of an entry's texts. Those of a refusal are shorter, since anyone can cause one.
const (
	maxNameBytes   = 256
	maxTextBytes   = 2048
	maxRefusedText = 400
)

// Trim bounds an event's texts, and makes them UTF-8. The result shares no memory with the request that it came from.
func Trim(e model.AuditEvent) model.AuditEvent {
	limit := maxTextBytes
	if sectionOf(&e) == refusals {
		limit = maxRefusedText
	}
	e.Target, e.Detail = cut(e.Target, limit), cut(e.Detail, limit)
	for _, name := range [...]*string{&e.Node, &e.User, &e.Source, &e.Address, &e.Via, (*string)(&e.Action)} {
		*name = cut(*name, maxNameBytes)
	}
	return e
}

func cut(text string, limit int) string {
	const ellipsis = "…"
	// Escapes only lengthen a text, so what lies far past the limit need not be read.
	if text = primitive.Escape(text[:min(len(text), 2*limit)]); len(text) <= limit {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// Log writes an event to the process's log.
func Log(logger *slog.Logger, e model.AuditEvent) {
	attrs := []slog.Attr{slog.String("action", string(e.Action)), slog.String("outcome", e.Outcome.String())}
	for _, field := range [...][2]string{
		{"target", e.Target}, {"user", e.User}, {"userSource", e.Source}, {"address", e.Address}, {"via", e.Via}, {"detail", e.Detail},
	} {
		if field[1] != "" {
			attrs = append(attrs, slog.String(field[0], field[1]))
		}
	}
	if e.Omitted > 0 {
		attrs = append(attrs, slog.Uint64("omitted", e.Omitted))
	}
	logger.LogAttrs(context.Background(), slog.LevelInfo, "audit", attrs...)
}

// Messages words a number of messages for an event's detail.
func Messages(n int64) string {
	if n == 1 {
		return "1 message"
	}
	return strconv.FormatInt(n, 10) + " messages"
}

// Holding is the detail of an event that removes a queue, a subscription or a session.
func Holding(depth int64) string { return "with " + Messages(depth) }
