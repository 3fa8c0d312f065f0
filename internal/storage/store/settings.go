package store

import (
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

var (
	settingsTable     = new(record.SettingsRow).Key().Table
	settingsPartTable = new(record.SettingsPartRow).Key().Table
)

// Settings returns the versions of the live settings, oldest first. The store never changes a list that it has returned.
func (s *Store) Settings() []record.SettingsRow { return s.settings }

// SettingsDocument returns the document of a version that Settings lists.
func (s *Store) SettingsDocument(version record.SettingsRow) (document []byte, err error) {
	for number := range version.Parts() {
		k := rowKey((&record.SettingsPartRow{Version: version.Version, Number: number + 1}).Key())
		value, isBuffered := s.buffer.get(k)
		if !isBuffered {
			if value, err = s.kv.Get(k[:]); err != nil {
				return nil, err
			}
		}
		var state record.State
		if err := state.AddRow(settingsPartTable, value); err != nil {
			return nil, fmt.Errorf("read version %d of the settings: %w", version.Version, err)
		}
		document = append(document, state.SettingsParts[0].Content...)
	}
	return document, nil
}

// scanRows reads the rows of the tables from first up to but excluding end.
func (s *Store) scanRows(state *record.State, first, end uint64) error {
	low, high := makeKey(logged, rowTable, first, 0, 0, 0), makeKey(logged, rowTable, end, 0, 0, 0)
	return s.scanRange(low[:], high[:], func(key, value []byte) error { return state.AddRow(record.Table(firstID(key)), value) })
}

func (s *Store) loadSettings() error {
	var state record.State
	err := s.scanRows(&state, uint64(settingsTable), uint64(settingsTable)+1)
	s.settings = state.Settings
	return err
}

// noteSettings follows the Save of a version's row, or its Erase if value is nil.
func (s *Store) noteSettings(k record.RowKey, value []byte) (err error) {
	state := record.State{Settings: slices.DeleteFunc(slices.Clone(s.settings), func(r record.SettingsRow) bool { return r.Version == k.ID })}
	if value != nil {
		err = state.AddRow(settingsTable, value)
	}
	s.settings = state.Settings
	return err
}

// dropBrokenSettings leaves out the versions that have lost a part. If the latest is among them it leaves out
// all, because an older version could bring back a user who was removed.
func (x *export) dropBrokenSettings() error {
	bytes := map[uint64]uint64{}
	for _, part := range x.rows.SettingsParts {
		bytes[part.Version] += uint64(len(part.Content))
	}
	broken := func(r record.SettingsRow) bool { return bytes[r.Version] < r.Bytes }
	if versions := x.rows.Settings; len(versions) > 0 && broken(versions[len(versions)-1]) {
		x.noteDamage("the live settings cannot be read, so the broker will take those of its file")
		x.rows.Settings = nil
	}
	x.rows.Settings = slices.DeleteFunc(x.rows.Settings, broken)
	x.rows.SettingsParts = slices.DeleteFunc(x.rows.SettingsParts, func(part record.SettingsPartRow) bool {
		return !slices.ContainsFunc(x.rows.Settings, func(r record.SettingsRow) bool { return r.Version == part.Version && part.Number <= r.Parts() })
	})
	return nil
}
