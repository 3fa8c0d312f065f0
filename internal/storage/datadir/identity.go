package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Identity says which node of which cluster a directory belongs to.
// The IDENTITY file holds it, with integers little-endian:
//
//	offset  size
//	     0     4  CRC-32 (IEEE) of the rest
//	     4     8  Raft id
//	    12     8  cluster id
//	    20     1  1 if it is one of a cluster, or else 0
//	    21     n  node name, to the end of the file
type Identity struct {
	// RaftID is random. A node whose directory was wiped has forgotten its votes, and must not come back under its
	// old id.
	RaftID    uint64
	ClusterID uint64
	Name      string
	// Clustered is set by SetCluster, and is never cleared.
	Clustered bool
}

const (
	identityName        = "IDENTITY"
	identityHeaderBytes = 21
	maxNameBytes        = 255
)

// Identity returns the stored identity. If there is none yet, it stores one
// with the given name and ids drawn from random.
func (d *Dir) Identity(name string, random io.Reader) (Identity, error) {
	id, err := d.readIdentity()
	if !errors.Is(err, os.ErrNotExist) {
		return id, err
	}
	var drawn [2]uint64
	if err := binary.Read(random, binary.LittleEndian, &drawn); err != nil {
		return Identity{}, fmt.Errorf("draw the node's ids: %w", err)
	}
	// Raft reserves zero and the two highest ids.
	id = Identity{RaftID: drawn[0]>>1 | 1, ClusterID: drawn[1] | 1, Name: name}
	return id, d.writeIdentity(id)
}

// Exists reports whether a broker has run in a directory. Unlike Open, it creates nothing.
func Exists(fs vfs.FS, path string) bool {
	_, err := fs.Stat(fs.PathJoin(path, identityName))
	return !errors.Is(err, os.ErrNotExist)
}

// SetCluster changes the cluster id and the node's name, for a node that founds
// or joins a cluster. The Raft id never changes.
func (d *Dir) SetCluster(clusterID uint64, name string) error {
	id, err := d.readIdentity()
	if err != nil {
		return err
	}
	id.ClusterID, id.Name, id.Clustered = clusterID, name, true
	return d.writeIdentity(id)
}

func (d *Dir) readIdentity() (Identity, error) {
	raw, err := d.read(identityName)
	if err != nil {
		return Identity{}, err
	}
	le := binary.LittleEndian
	if len(raw) < identityHeaderBytes || le.Uint32(raw) != crc32.ChecksumIEEE(raw[4:]) {
		return Identity{}, fmt.Errorf("%q is damaged: restore it from a backup, or rebuild this node from the rest of its cluster", d.join(identityName))
	}
	return Identity{RaftID: le.Uint64(raw[4:]), ClusterID: le.Uint64(raw[12:]), Clustered: raw[20] == 1, Name: string(raw[identityHeaderBytes:])}, nil
}

func (d *Dir) writeIdentity(id Identity) error {
	if len(id.Name) > maxNameBytes {
		return fmt.Errorf("the node's name has %d bytes: choose one of at most %d", len(id.Name), maxNameBytes)
	}
	le := binary.LittleEndian
	raw := append(le.AppendUint64(le.AppendUint64(make([]byte, 4), id.RaftID), id.ClusterID), 0)
	if id.Clustered {
		raw[20] = 1
	}
	raw = append(raw, id.Name...)
	le.PutUint32(raw, crc32.ChecksumIEEE(raw[4:]))
	err := d.stage(identityName, raw)
	if err == nil {
		err = d.rename(d.join(identityName+newSuffix), d.join(identityName))
	}
	if err != nil {
		return fmt.Errorf("save the node's identity: %w", err)
	}
	return nil
}
