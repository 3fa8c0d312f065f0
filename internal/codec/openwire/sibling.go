package openwire

import "strings"

// A client id may have only one connection, and KeelMQ's Go client opens several. Its other connections are
// siblings: each has the client id, a separator and its own connection id. Any broker takes that as an ordinary client
// id, and KeelMQ gives it the rights of the first part.
const siblingSeparator = "#"

// SiblingClientID returns the client id for a further connection of the client that has clientID.
func SiblingClientID(clientID string, id ConnectionID) string {
	return clientID + siblingSeparator + string(id)
}

// SiblingOf returns the client id of which the connection is a sibling, or "" if it is none.
func (m *ConnectionInfo) SiblingOf() string {
	if clientID, ok := strings.CutSuffix(m.ClientID, siblingSeparator+string(m.ConnectionID)); ok {
		return clientID
	}
	return ""
}
