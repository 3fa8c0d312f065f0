package raftlog

import "errors"

// Seed founds a lone broker's log for a store that was filled from elsewhere, such as a backup.
// The caller makes that store apply the returned entry 1. The journal starts after the entry,
// as it does after a snapshot. If the store is then lost, Open refuses to replay the journal
// into an empty one.
func Seed(c Config) (_ Applied, err error) {
	l, err := Open(c)
	if err != nil {
		return Applied{}, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	first, err := l.firstApplied()
	if err != nil {
		return Applied{}, err
	}
	return first, l.journal.Restart(l.state, first.Index, first.Term)
}
