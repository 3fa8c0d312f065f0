package backup

import (
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// heldSettings is the rows of the live settings, which a backup without hashes holds back until it has all of them.
type heldSettings struct{ rows record.State }

func (h *heldSettings) add(save *record.Save) error { return h.rows.AddRow(save.Key.Table, save.Value) }

// emitWithoutHashes passes on each version with stand-ins for the hashes of passwords.
func (h *heldSettings) emitWithoutHashes(emit func(record.Op) error) error {
	for _, row := range h.rows.Settings {
		var packed []byte
		for _, part := range h.rows.SettingsParts {
			if part.Version == row.Version {
				packed = append(packed, part.Content...)
			}
		}
		var digest document.Digest
		copy(digest[:], row.Digest)
		doc, err := document.Unpack(packed, digest)
		if err != nil {
			return fmt.Errorf("version %d: %w", row.Version, err)
		}
		doc = doc.WithholdHashes()
		packed, digest = doc.Pack(), doc.Digest()
		row.Digest, row.Bytes = string(digest[:]), uint64(len(packed))
		part := record.SettingsPartRow{Version: row.Version}
		for content := range slices.Chunk(packed, record.PartBytes) {
			part.Number, part.Content = part.Number+1, content
			if err := emit(record.SaveRow(&part)); err != nil {
				return err
			}
		}
		if err := emit(record.SaveRow(&row)); err != nil {
			return err
		}
	}
	return nil
}
