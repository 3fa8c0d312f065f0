package raftlog

import "errors"

// Seed founds a lone broker's log for a store that was filled from elsewhere, such as a backup. The caller must
// apply the returned entry 1 to that store. The journal starts after that entry, as it does after a snapshot. So
// if the store is lost later, Open sees that entries are missing and refuses to start.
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
