package route

// Reconfigure takes new settings. They apply at once to the destinations that appear from now on.
func (t *Table) Reconfigure(cfg Config) {
	t.cfg, t.declared, t.passing = cfg, setOf(cfg.Declared), nil
}
