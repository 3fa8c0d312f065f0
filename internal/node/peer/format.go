package peer

import (
	"context"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// NewestFormat returns the newest data format that the node reads. A node that announces none reads format 1.
func (n Node) NewestFormat() record.Format { return max(n.Reads, record.Format1) }

// MustRead returns a Mismatch unless the node reads a format.
func (n Node) MustRead(format record.Format) error {
	if n.NewestFormat() >= format {
		return nil
	}
	return Errorf(Mismatch, "node %q runs a KeelMQ that reads up to data format %d, and the cluster has switched to format %d: run the newer KeelMQ on node %q",
		n.Name, n.NewestFormat(), format, n.Name)
}

// RequireFormat ends the traffic with nodes that do not read a format, until they come back with a release that does.
// Nothing that is passed to Send after this call reaches such a node.
func (t *Transport) RequireFormat(format record.Format) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.format = format
	for _, c := range t.callers {
		if c.MustRead(format) != nil {
			c.conn.hangUp() // the caller dials again, and is then told why
		}
	}
	for id, l := range t.links {
		// A link that is dialling may have compared the welcome with the earlier format, so it starts again too.
		if !l.reaches(format) {
			l.stop()
			delete(t.links, id)
		}
	}
	t.updateLinks()
}

// dialMember is dial for the log's messages and snapshots.
func (t *Transport) dialMember(ctx context.Context, name, address string, h hello) (*conn, error) {
	c, err := dial(ctx, t.cfg.Credentials, address, h)
	if err != nil {
		return nil, err
	}
	if err := t.mustReadOwnFormat(name, c); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// mustReadOwnFormat returns a Mismatch unless the other side of a connection reads all that this node may send.
func (t *Transport) mustReadOwnFormat(name string, c *conn) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Node{NodeAddress: NodeAddress{Name: name}, Reads: c.reads}.MustRead(t.format)
}
