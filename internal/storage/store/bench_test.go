package store

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// BenchmarkBacklog fills a queue with messages of 1 KiB, searches it and drains it, with the sizes of a broker's default memory.
func BenchmarkBacklog(b *testing.B) {
	const messages, batch = 400_000, 100
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	db, err := OpenPebble(PebbleConfig{FS: vfs.Default, Dir: b.TempDir(), MemoryBytes: 50 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(err error) { b.Error(err) }})
	check(err)
	defer db.Close()
	s, err := Open(db, 10<<20)
	check(err)
	commit := func(r record.Record) { check(s.Apply(Applied{Index: s.Applied().Index + 1, Term: 1}, r.Encode())) }
	commit(record.Format2.SwitchRecord())
	eachPage := func(r record.Read, visit func(record.Page)) {
		r.Level, r.To, r.MaxBytes = testLane, wholeLane.To, 1<<20
		for page := (record.Page{}); !page.Done; r.From = page.Next {
			page, err = s.Read(r)
			check(err)
			visit(page)
		}
	}
	phase := func(name string, f func()) {
		before := b.Elapsed()
		f()
		check(s.WriteOut())
		check(s.Flush())
		b.ReportMetric(float64(b.Elapsed()-before)/messages, name+"-ns/message")
	}
	h := model.Header{ID: model.MessageID{Producer: model.Handle{Connection: "ID:localhost-1-1700000000000-1:1"}}, Destination: model.Destination{Kind: model.Queue, Name: "load.backlog"}}
	header, content := record.EncodeHeader(&h), make([]byte, 1024)
	for last := model.Position(0); b.Loop(); {
		phase("fill", func() {
			for range messages / batch {
				var r record.Record
				for range batch {
					last++
					r = append(r, &record.Put{Slots: []record.Slot{slotAt(last)}, Header: header, Content: content, Bytes: uint32(len(header) + len(content))})
				}
				commit(r)
			}
		})
		phase("search", func() {
			eachPage(record.Read{Filter: func(*model.Header, model.Position) bool { return false }}, func(record.Page) {})
		})
		phase("drain", func() {
			eachPage(record.Read{}, func(page record.Page) {
				var r record.Record
				for _, e := range page.Entries {
					r = append(r, &record.Remove{Ref: e.Ref})
				}
				commit(r)
			})
		})
	}
}
