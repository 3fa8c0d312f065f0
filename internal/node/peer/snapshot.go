package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// After the welcome, a snapshot is the request; then for each file a fileHeader
// and its bytes in frames; then an empty fileHeader. The receiver answers with an
// outcome once it has installed the snapshot.
type fileHeader struct {
	Name  string `json:"name,omitempty"`
	Bytes int64  `json:"bytes,omitempty"`
}

const (
	chunkBytes = 256 << 10
	// syncEveryBytes keeps the receiver's dirty pages few, or its journal's syncs would wait behind them.
	syncEveryBytes = 4 << 20
	// The receiver has installGrace to check and install a snapshot, plus a second for each installRateBytes.
	installGrace     = 10 * time.Minute
	installRateBytes = 4 << 20
)

// SendSnapshot sends a follower the files in dir, and waits until it has installed
// them. It calls fill, which puts the files there, only after the follower has accepted the connection.
func (t *Transport) SendSnapshot(ctx context.Context, r raftlog.SnapshotRequest, fs vfs.FS, dir string, fill func() error) (bytes int64, err error) {
	var address string
	if l := t.link(ID(r.To)); l != nil {
		address, _ = l.state()
	}
	if address == "" {
		return 0, errors.New("there is no connection to it")
	}
	name, _ := t.addressesOf(ID(r.To))
	c, err := t.dialMember(ctx, name, address, hello{Purpose: forSnapshot, From: t.Self(), To: ID(r.To)})
	if err != nil {
		return 0, err
	}
	defer c.close()
	c.whenDistrusted(t.cfg.Credentials, c.hangUp)
	// The receiver may refuse at any time, and that ends the writes.
	answer := make(chan error, 1)
	c.spawn(func() {
		defer close(answer)
		var v outcome
		err := c.readJSON(&v)
		c.hangUp()
		answer <- errors.Join(err, v.err())
	})
	if err = c.writeJSON(r); err == nil {
		err = fill()
	}
	if err == nil {
		err = t.mustReadOwnFormat(name, c) // the data format may have been switched between the welcome and the checkpoint
	}
	if err == nil {
		bytes, err = sendFiles(c, fs, dir)
	}
	if err != nil {
		c.hangUp()
		if refusal := <-answer; CodeOf(refusal) != "" {
			err = refusal
		}
		return bytes, err
	}
	defer time.AfterFunc(installGrace+time.Duration(bytes/installRateBytes)*time.Second, c.hangUp).Stop()
	return bytes, <-answer
}

func sendFiles(c *conn, fs vfs.FS, dir string) (total int64, err error) {
	names, err := fs.List(dir)
	if err != nil {
		return 0, err
	}
	frame := make([]byte, frameHeaderBytes+chunkBytes)
	for _, name := range names {
		bytes, err := sendFile(c, fs, dir, name, frame)
		if err != nil {
			return total, fmt.Errorf("send %s: %w", name, err)
		}
		total += bytes
	}
	return total, c.writeJSON(fileHeader{})
}

func sendFile(c *conn, fs vfs.FS, dir, name string, frame []byte) (bytes int64, err error) {
	file, err := fs.Open(fs.PathJoin(dir, name), vfs.SequentialReadsOption)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if err := c.writeJSON(fileHeader{name, info.Size()}); err != nil {
		return 0, err
	}
	for left := info.Size(); left > 0; left -= chunkBytes {
		frame := frame[:frameHeaderBytes+min(left, chunkBytes)]
		if _, err := io.ReadFull(file, frame[frameHeaderBytes:]); err != nil {
			return 0, err
		}
		if err := c.write(sealFrame(frame)); err != nil {
			return 0, err
		}
	}
	return info.Size(), nil
}

// Snapshot is a snapshot that has begun to arrive.
type Snapshot struct {
	Request raftlog.SnapshotRequest
	Files
}

// Files is the part of a snapshot that is still to be received.
type Files interface {
	// Save writes the files into dir, which exists, and syncs them and dir.
	Save(fs vfs.FS, dir string) (bytes int64, err error)
	// Abandon ends the transfer. Any goroutine may call it.
	Abandon()
}

// incomingFiles reads Files from a connection.
type incomingFiles struct{ conn *conn }

func (t *Transport) serveSnapshot(c *conn, from ID) error {
	s := &Snapshot{Files: incomingFiles{c}}
	if err := c.readJSON(&s.Request); err != nil {
		return err
	}
	if ID(s.Request.From) != from {
		return Errorf(Garbled, "node %s sent a snapshot as node %s", from, ID(s.Request.From))
	}
	err := t.cfg.Snapshot(c.ctx, s)
	c.finish(outcomeOf(err))
	return err
}

func (s incomingFiles) Abandon() { s.conn.hangUp() }

var plainFileName = regexp.MustCompile(`^\w[\w.-]*$`)

func (s incomingFiles) Save(fs vfs.FS, dir string) (bytes int64, err error) {
	for {
		var h fileHeader
		if err := s.conn.readJSON(&h); err != nil {
			return bytes, err
		}
		if h.Name == "" {
			break
		}
		if !plainFileName.MatchString(h.Name) || len(h.Name) > 200 || h.Bytes < 0 {
			return bytes, Errorf(Garbled, "a snapshot cannot hold a file %q of %d bytes", h.Name, h.Bytes)
		}
		if err := s.saveFile(fs, fs.PathJoin(dir, h.Name), h.Bytes); err != nil {
			return bytes, fmt.Errorf("receive %s: %w", h.Name, err)
		}
		bytes += h.Bytes
	}
	d, err := fs.OpenDir(dir)
	if err != nil {
		return bytes, err
	}
	return bytes, errors.Join(d.Sync(), d.Close())
}

func (s incomingFiles) saveFile(fs vfs.FS, path string, left int64) (err error) {
	file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for unsynced := 0; left > 0; {
		chunk, err := s.conn.readFrame(int(min(left, chunkBytes)))
		if err != nil {
			return err
		}
		if _, err := file.Write(chunk); err != nil {
			return err
		}
		left -= int64(len(chunk))
		if unsynced += len(chunk); unsynced >= syncEveryBytes {
			if err := file.SyncData(); err != nil {
				return err
			}
			unsynced = 0
		}
	}
	return file.Sync()
}
