// Package peer is the connections between the nodes of a cluster, and from the
// command line to a node.
//
// Each side of a connection starts with an unencrypted preface, so that the other
// side can report a different version or kind of credentials:
//
//	offset  size
//	     0     8  "KeelPeer"
//	     8     2  protocol version, little-endian
//	    10     1  0 no credentials, 1 shared secret, 2 certificates
//
// With credentials, TLS 1.3 follows. A caller with shared secrets names their keys
// as its application protocols. Everything after that is frames:
//
//	offset  size
//	     0     4  length n, little-endian; 0 is a keep-alive
//	     4     4  CRC-32C of the payload
//	     8     n  payload
//
// The caller's first frame is a hello and the answer a welcome, both JSON. The
// hello says what the connection carries: the log's messages, one snapshot, or
// one Request. The log's messages flow one way, so each pair of nodes has two
// connections for them. Both sides send keep-alives and hang up on silence.
//
// The hello and the welcome each say which data format the sender's release reads.
// A node exchanges messages and snapshots only with nodes that read the format of
// its data directory.
package peer
