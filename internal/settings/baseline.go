package settings

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/config/document"
	"github.com/keelmq/keelmq/internal/storage/datadir"
)

// baseline is the live settings of a node's file as the node last read them. An edit is what differs from it.
//
// It belongs to the node, so it is not in the log or in a backup. A node without one cannot tell a stale file
// from an edited one, and proposes nothing. Its file in the data directory holds the version as 8 little-endian bytes,
// the document's digest, and the packed document.
type baseline struct {
	// version was in force when the file was read.
	version  uint64
	document document.Document
}

// The names of files in the data directory.
const (
	baselineName = "SETTINGS"
	// resetName is an empty file, which asks for the node's whole file to be proposed once.
	resetName = "SETTINGS.reset"
)

// readBaseline returns nil if there is none.
func readBaseline(dir string) (*baseline, error) {
	data, err := os.ReadFile(filepath.Join(dir, baselineName))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var header struct {
		Version uint64
		Digest  document.Digest
	}
	n, err := binary.Decode(data, binary.LittleEndian, &header)
	if err != nil {
		return nil, errors.New("it is cut short")
	}
	doc, err := document.Unpack(data[n:], header.Digest)
	if err != nil {
		return nil, err
	}
	return &baseline{header.Version, doc}, nil
}

func (b *baseline) write(dir string) error {
	digest := b.document.Digest()
	return writeDurably(dir, baselineName, bytes.Join([][]byte{binary.LittleEndian.AppendUint64(nil, b.version), digest[:], b.document.Pack()}, nil))
}

// writeDurably replaces a file with one that only its owner can read, since a document has hashes of passwords.
func writeDurably(dir, name string, data []byte) error {
	path := filepath.Join(dir, name)
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(path+".new"))
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
	d, err := vfs.Default.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// HasData reports whether a broker has run in a directory, whose log may therefore have settings.
func HasData(dir string) bool { return datadir.Exists(vfs.Default, dir) }

// HasBaseline reports whether the node with this data directory has seen settings in its log.
func HasBaseline(dir string) bool { return exists(dir, baselineName) }

// RequestReset makes the node with this data directory replace the live settings with its whole file, when it next reads that file.
func RequestReset(dir string) error {
	if !HasData(dir) {
		return fmt.Errorf("%q is not a KeelMQ data directory: name one with --data", dir)
	}
	return writeDurably(dir, resetName, nil)
}

func resetRequested(dir string) bool { return exists(dir, resetName) }

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func removeRequests(dir string) error {
	for _, name := range []string{resetName, datadir.RestoredName} {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return syncDir(dir)
}
