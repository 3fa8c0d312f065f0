package route

import "github.com/keelmq/keelmq/internal/model"

func setOf(names []model.Destination) map[model.Destination]bool {
	set := make(map[model.Destination]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// createDeclared follows the recovery of the stored destinations. No client has connected yet,
// so a virtual topic's queue is in the log ahead of every message that it is to collect.
func (t *Table) createDeclared() {
	for _, name := range t.cfg.Declared {
		t.Ensure(name)
	}
}

func (d *Destination) checkNotDeclared() error {
	if !d.declared {
		return nil
	}
	return model.Refuse(model.Refused, "%s is declared in the broker's configuration: take it out of destinations first", d.Name)
}
