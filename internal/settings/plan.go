package settings

import (
	"slices"

	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// plan is what a node's file asks of the settings in force.
type plan struct {
	// propose is not set if there is nothing to ask of the leader.
	propose  bool
	document document.Document
	// skipped has the labels of the entries whose edits are stale.
	skipped []string
}

func (f *file) plan(now *state, withStore storeAccess) (p plan, err error) {
	switch {
	case f.liveKeys == nil: // --config may have been forgotten, so this is no order to remove everything
		return p, nil
	case now.version() == 0 || f.reset:
		p = plan{propose: true, document: f.document}
	case f.restored:
		p, err = f.planAfterRestore(now, withStore)
	case f.baseline == nil || len(document.Diff(f.baseline.document, f.document)) == 0:
		return p, nil
	default:
		oldest := now.history[0].Version
		edit := document.Edit{Before: f.baseline.document, After: f.document, Gap: f.baseline.version < oldest}
		p.propose = true
		p.document, p.skipped, err = edit.ApplyTo(now.Document, documents(withStore, max(f.baseline.version, oldest), now.version()))
	}
	if err != nil {
		return p, err
	}
	return p, checkOpening(now.Document, p.document, f.liveKeys)
}

// checkOpening refuses to let everyone in merely because a file lacks its accounts, as the wrong file or half a file would.
func checkOpening(now, next document.Document, liveKeys []string) error {
	if now.HasAccounts() && !next.HasAccounts() && !slices.Contains(liveKeys, "users") {
		return peer.Errorf(peer.Refused, `the file has no users, so everyone could do everything: if you mean that, give it "users: []"`)
	}
	return nil
}

// planAfterRestore takes the edits that the file has had since the backup, such as the removal of a user. A backup has no
// baseline, so the last version that only files have shaped stands in for one. It also puts back the hashes that the backup withheld.
func (f *file) planAfterRestore(now *state, withStore storeAccess) (p plan, err error) {
	p = plan{propose: true, document: now.Document}
	if base := lastVersionOfFiles(now.history); base > 0 {
		before, err := readVersion(withStore, base)
		if err != nil {
			return p, err
		}
		// Any version may have withheld hashes, so all are compared in that form.
		past := func(yield func(document.Document, error) bool) {
			for doc, err := range documents(withStore, 1, now.version()) {
				if !yield(doc.WithholdHashes(), err) {
					return
				}
			}
		}
		edit := document.Edit{Before: before.Document.WithholdHashes(), After: f.document.WithholdHashes()}
		if p.document, p.skipped, err = edit.ApplyTo(now.Document.WithholdHashes(), past); err != nil {
			return p, err
		}
	}
	p.document = p.document.RestoreHashes(now.Document, f.document)
	return p, nil
}

// lastVersionOfFiles returns the version before an operator first applied settings, or zero if the history does not show one.
func lastVersionOfFiles(history []record.SettingsRow) (version uint64) {
	for _, row := range history {
		if row.Node == "" || row.Version != version+1 {
			break
		}
		version++
	}
	return version
}
