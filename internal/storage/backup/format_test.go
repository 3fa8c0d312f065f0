package backup

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// A salvage passes on no row of the switch if damage has destroyed that row.
func TestBuiltDirectoryHasTheLowestFormatThatHoldsItsRecords(t *testing.T) {
	for want, row := range map[record.Format]record.Row{
		record.Format1: &record.SubscriptionRow{ID: 7, Name: "s"},
		record.Format2: &record.SubscriptionRow{ID: 7, Name: "s", User: "ann"},
	} {
		fs := vfs.NewMem()
		if err := build(fs, "data", "b", false, func(apply func([]byte) error) error { return apply(record.Record{record.SaveRow(row)}.Encode()) }); err != nil {
			t.Fatal(err)
		}
		dir, err := datadir.Open(fs, "data")
		if err != nil {
			t.Fatal(err)
		}
		stored, err := store.FormatOfCheckpoint(fs, dir.Store())
		if err = errors.Join(err, dir.Close()); err != nil || dir.Format() != want || stored != want {
			t.Errorf("the directory has format %d and its store %d (%v), want %d", dir.Format(), stored, err, want)
		}
	}
}
