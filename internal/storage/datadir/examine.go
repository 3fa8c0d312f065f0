package datadir

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Examined is a data directory that is locked for reading. No broker can start on it until it is closed.
type Examined struct {
	*Dir
	// Store is where the next start would find the store.
	Store string
	// RaftID is zero if the identity is missing or damaged.
	RaftID uint64
	// Damage is what is wrong with the files FORMAT and IDENTITY.
	Damage []error
}

// Examine opens a directory without writing anything to it, so it works on a read-only disk.
func Examine(path string) (*Examined, error) {
	d := &Dir{fs: vfs.Default, path: vfs.Default.PathJoin(path)}
	names, err := d.fs.List(d.path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the data directory: %w", err)
	}
	if !slices.Contains(names, formatName) && !slices.Contains(names, identityName) {
		return nil, fmt.Errorf("%q is not a KeelMQ data directory: it has neither %s nor %s", d.path, formatName, identityName)
	}
	e := &Examined{Dir: d, Store: d.Store()}
	if slices.Contains(names, nextStoreName) {
		e.Store = d.join(nextStoreName)
	}
	if err := d.refuseNewer(); err != nil {
		return nil, err
	}
	if _, err := d.readFormat(formatName); errors.Is(err, os.ErrPermission) {
		return nil, err
	} else if err != nil {
		e.Damage = append(e.Damage, fmt.Errorf("%s is missing or damaged", d.join(formatName)))
	}
	switch id, err := d.readIdentity(); {
	case err == nil:
		e.RaftID = id.RaftID
	case errors.Is(err, os.ErrPermission):
		return nil, err
	case !errors.Is(err, os.ErrNotExist):
		e.Damage = append(e.Damage, fmt.Errorf("%s is damaged", d.join(identityName)))
	}
	lock, err := os.Open(d.join(lockName))
	if errors.Is(err, os.ErrNotExist) {
		return e, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the data directory: %w", err)
	}
	if d.lock = lock; !share(lock) {
		return nil, errors.Join(fmt.Errorf("data directory %q is in use by a broker: stop it first, or take a backup of it while it runs", d.path), d.Close())
	}
	return e, nil
}
