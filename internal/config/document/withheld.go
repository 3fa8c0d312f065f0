package document

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// A withheld hash stands in for a password's hash in a backup whose user may not see hashes. It has the form of a bcrypt
// hash, which no password matches, and ends with a digest of the real hash. The real hash has a random salt, so the
// digest is of no use for guessing the password. But it recognises that hash in a file.
const (
	withheldPrefix = "$2a$10$withheld.............."
	hashBytes      = 60
)

// IsWithheld reports whether a password's hash is only a stand-in.
func IsWithheld(hash string) bool { return strings.HasPrefix(hash, withheldPrefix) }

func withhold(hash string) string {
	if IsWithheld(hash) {
		return hash
	}
	digest := sha256.Sum256([]byte(hash))
	return (withheldPrefix + hex.EncodeToString(digest[:]))[:hashBytes]
}

// WithholdHashes returns a copy with a stand-in for each password's hash.
func (d Document) WithholdHashes() Document { return d.replaceHashes(withhold) }

// RestoreHashes returns a copy with the real hash in place of each stand-in, if one of the sources has that hash.
func (d Document) RestoreHashes(sources ...Document) Document {
	known := map[string]string{}
	for _, source := range sources {
		source.replaceHashes(func(hash string) string {
			if !IsWithheld(hash) {
				known[withhold(hash)] = hash
			}
			return hash
		})
	}
	return d.replaceHashes(func(hash string) string {
		if original, ok := known[hash]; ok {
			return original
		}
		return hash
	})
}

// replaceHashes works on the text, since parsing 100,000 users for each version would take too long. A quotation mark
// within a text is escaped, so only a key can match the marker. A hash has nothing that JSON escapes.
func (d Document) replaceHashes(replace func(string) string) Document {
	const marker = `password-hash":"`
	entries := slices.Clone(d.entries)
	for i, e := range entries {
		if e.Section != "users" {
			continue
		}
		pieces := strings.Split(e.JSON, marker)
		for j := 1; j < len(pieces); j++ {
			hash, rest, _ := strings.Cut(pieces[j], `"`)
			pieces[j] = replace(hash) + `"` + rest
		}
		entries[i].JSON = strings.Join(pieces, marker)
	}
	return Document{entries}
}
