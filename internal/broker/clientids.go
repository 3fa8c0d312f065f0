package broker

import (
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// sharedClientIDs has the open connections of each client id that several may have at once.
type sharedClientIDs map[string]*container.Set[*Conn]

// rival returns a connection, other than previous, that keeps a new one from having its client id. It returns nil if there is none.
func (all *connections) rival(info *model.ConnInfo, previous *Conn) *Conn {
	if holder := all.byClientID[info.ClientID]; holder != nil && holder != previous {
		return holder
	}
	if sharers := all.sharing[info.ClientID]; sharers != nil && !info.SharesClientID {
		for _, conn := range sharers.Items() {
			if conn != previous {
				return conn
			}
		}
	}
	return nil
}

func (all *connections) holdClientID(conn *Conn) {
	id := conn.Info.ClientID
	if !conn.Info.SharesClientID {
		all.byClientID[id] = conn
		return
	}
	if all.sharing[id] == nil {
		all.sharing[id] = new(container.Set[*Conn])
	}
	all.sharing[id].Add(conn)
}

func (all *connections) releaseClientID(conn *Conn) {
	id := conn.Info.ClientID
	if !conn.Info.SharesClientID {
		delete(all.byClientID, id)
		return
	}
	if all.sharing[id].Remove(conn); all.sharing[id].Len() == 0 {
		delete(all.sharing, id)
	}
}
