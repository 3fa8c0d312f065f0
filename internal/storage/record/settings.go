package record

// SettingsRow is one version of the live settings. The version with the highest number is in force.
// Its document is in SettingsPartRows, which are written before it.
type SettingsRow struct {
	Version uint64
	// Time is in Unix milliseconds.
	Time int64
	// User and Address are set for an operator's request, and Node for a node's file.
	User, Address, Node string
	Comment, Summary    string
	// Digest is the SHA-256 of the document before it was compressed, and Bytes is its size afterwards.
	Digest string
	Bytes  uint64
}

// Key implements Row.
func (r *SettingsRow) Key() RowKey { return RowKey{Table: settingsTable, ID: r.Version} }

func (r *SettingsRow) code(c *coder) {
	unsigned(c, &r.Version)
	signed(c, &r.Time)
	for _, text := range []*string{&r.User, &r.Address, &r.Node, &r.Comment, &r.Summary, &r.Digest} {
		c.text(text)
	}
	unsigned(c, &r.Bytes)
	c.tagged()
}

// Parts is how many parts the document has.
func (r *SettingsRow) Parts() uint64 { return (r.Bytes + PartBytes - 1) / PartBytes }

// SettingsPartRow is up to PartBytes of a version's document.
type SettingsPartRow struct {
	Version, Number uint64
	Content         []byte
}

// Key implements Row.
func (r *SettingsPartRow) Key() RowKey {
	return RowKey{Table: settingsPartTable, ID: r.Version, Sub: r.Number}
}

func (r *SettingsPartRow) code(c *coder) {
	unsigned(c, &r.Version)
	unsigned(c, &r.Number)
	c.bytes(&r.Content)
	c.tagged()
}

// SavesSettings reports whether an operation writes a version of the settings, or a part of one.
func SavesSettings(op Op) bool {
	save, ok := op.(*Save)
	return ok && (save.Key.Table == settingsTable || save.Key.Table == settingsPartTable)
}
