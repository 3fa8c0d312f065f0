package settings

import (
	"context"
	"iter"
	"slices"

	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// History returns the versions that are kept, oldest first.
func (k *Keeper) History() []record.SettingsRow { return slices.Clone(k.current.Load().history) }

// Version is one version with its document.
type Version struct {
	record.SettingsRow
	Document document.Document
}

// Read returns a version, or for zero the settings in force.
func (k *Keeper) Read(ctx context.Context, number uint64) (Version, error) {
	return exclusively(ctx, k, func() (Version, error) { return k.read(number) })
}

func (k *Keeper) read(number uint64) (v Version, err error) {
	if s := k.current.Load(); number == 0 || number == s.version() {
		if v.Document = s.Document; len(s.history) > 0 {
			v.SettingsRow = s.history[len(s.history)-1]
		}
		return v, nil
	}
	return readVersion(k.node.ReadSettings, number)
}

// storeAccess calls a function on the store's goroutine.
type storeAccess func(func(node.StoredSettings) error) error

func readVersion(withStore storeAccess, number uint64) (Version, error) {
	var row record.SettingsRow
	var packed []byte
	err := withStore(func(s node.StoredSettings) (err error) {
		i := slices.IndexFunc(s.Settings(), func(r record.SettingsRow) bool { return r.Version == number })
		if i < 0 {
			return model.NotFound("in the history of the settings, version %d", number)
		}
		row = s.Settings()[i]
		packed, err = s.SettingsDocument(row)
		return err
	})
	if err != nil {
		return Version{}, err
	}
	doc, err := unpack(row, packed)
	return Version{row, doc}, err
}

// documents reads the versions from first to last, one at a time.
func documents(withStore storeAccess, first, last uint64) iter.Seq2[document.Document, error] {
	return func(yield func(document.Document, error) bool) {
		for number := first; number <= last; number++ {
			if v, err := readVersion(withStore, number); !yield(v.Document, err) {
				return
			}
		}
	}
}
