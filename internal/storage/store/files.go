package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	tableSuffix  = ".sst"
	valuesSuffix = ".blob"
)

func holdsData(name string) bool {
	return strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, valuesSuffix)
}

// checkStore refuses a store that has lost a file. It reads the manifest, and no message.
//
// It runs before the store is opened for writing, because that starts compactions and deletes the files that the
// manifest does not list. Pebble 2.1 checks only its tables, and panics when a value file is missing.
func checkStore(fs vfs.FS, dir string) error {
	db, err := openWhole(fs, dir)
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return db.Close()
}

const wholeCacheBytes = 1 << 20

// openWhole opens a store for reading, if it has all its files.
func openWhole(fs vfs.FS, dir string) (*pebble.DB, error) {
	// The callback does nothing, because the read that meets the damage returns an error.
	db, err := openReadOnly(checkedValueFiles{fs}, dir, wholeCacheBytes, func(pebble.DataCorruptionInfo) {})
	if err != nil {
		return nil, err
	}
	lost, err := lostFiles(db, fs, dir)
	if err == nil && len(lost) > 0 {
		err = lost[0]
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// openReadOnly returns pebble.ErrDBDoesNotExist only if dir holds no data.
func openReadOnly(fs vfs.FS, dir string, cacheBytes int64, damaged func(pebble.DataCorruptionInfo)) (db *pebble.DB, err error) {
	names, err := fs.List(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	} else if len(names) == 0 {
		return nil, pebble.ErrDBDoesNotExist
	}
	defer func() {
		// Pebble panics at some damage to its manifest.
		if cause := recover(); cause != nil {
			db, err = nil, &damageError{dir, fmt.Errorf("%v", cause)}
		}
	}()
	db, err = pebble.Open(dir, &pebble.Options{
		FS: fs, ReadOnly: true, DisableConsistencyCheck: true, CacheSize: cacheBytes, Logger: silentLogger{},
		EventListener: &pebble.EventListener{DataCorruption: damaged}, // the default ends the process
	})
	switch {
	case errors.Is(err, pebble.ErrDBDoesNotExist) && slices.ContainsFunc(names, holdsData), errors.Is(err, pebble.ErrDBNotPristine):
		return nil, &damageError{dir, errors.New("it holds data, and one of its marker files is missing")}
	case errors.Is(err, os.ErrNotExist):
		return nil, &damageError{dir, err}
	}
	return db, damageIn(dir, err)
}

// lostFiles returns the files of the manifest that are missing, or have another length than it says.
func lostFiles(db *pebble.DB, fs vfs.FS, dir string) (lost []*damageError, err error) {
	lengths := map[string]uint64{}
	// Only this debug call lists the value files. The database is read-only, so the version does not change.
	version := db.DebugCurrentVersion()
	for _, level := range version.Levels {
		for table := range level.All() {
			lengths[table.TableBacking.DiskFileNum.String()+tableSuffix] = table.TableBacking.Size
		}
	}
	for values := range version.BlobFiles.All() {
		lengths[values.Physical.FileNum.String()+valuesSuffix] = values.Physical.Size
	}
	for _, name := range slices.Sorted(maps.Keys(lengths)) {
		path := fs.PathJoin(dir, name)
		switch info, err := fs.Stat(path); {
		case errors.Is(err, os.ErrNotExist):
			lost = append(lost, &damageError{path, errMissing})
		case err != nil:
			return nil, err
		case uint64(info.Size()) != lengths[name]:
			lost = append(lost, &damageError{path, fmt.Errorf("it has %d bytes and should have %d", info.Size(), lengths[name])})
		}
	}
	return lost, nil
}

type silentLogger struct{}

func (silentLogger) Infof(string, ...any)              {}
func (silentLogger) Errorf(string, ...any)             {}
func (silentLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
