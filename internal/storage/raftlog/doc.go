// Package raftlog is the replicated log: etcd's Raft on the journal. A lone
// broker is a cluster with one voter. The package starts no goroutine, reads no
// clock and opens no socket.
//
// # Driving a Log
//
// One goroutine makes every call, so a stalled disk also stops the heartbeats
// and costs a leader its seat:
//
//	for {
//		// Unless the last Progress had More: wait for a proposal, a message or a tick.
//		// Give the log all that has arrived: Propose, Step, Tick, Release.
//		p, err := log.Advance() // an error stops the broker
//		// Apply p.Committed to the store, in order.
//		// If p.Leading or p.Term changed, discard core; if p.Leading, build a new one.
//	}
//
// Tick a lone broker too: on ticks an idle log vouches for its last write, and gives
// its spare disk back. After a stall deliver one tick, not all that were missed.
// Call Release when the store has flushed, and force a flush when Bytes is large.
//
// Leading is true for at most one unbroken stretch of a term, which starts once
// every entry of earlier terms has been returned. The proposals of a term that
// commit are a prefix of those made in it.
//
// # Messages
//
// Advance and InstallSnapshot call Config.Send, which must not block or call the
// Log. It queues the Message for Message.To under a limit in bytes (Message.Bytes);
// another goroutine may then encode it with AppendBinary. The receiver refuses a
// frame over MaxMessageBytes, decodes it with UnmarshalBinary, checks From against
// the authenticated peer, and calls Step. Messages may be lost, repeated or
// reordered. When one is dropped or a connection breaks, call ReportUnreachable.
// Step trusts its peers: authentication and the cluster id belong in the
// handshake. A joiner, or a node that is behind, hears from members it does not
// know yet, so the handshake must also carry the sender's Raft id and address.
// Addresses otherwise come from Status, and change only with an Entry that has a
// Membership or with a snapshot.
//
// # Founding and joining
//
// Founders open with the same Config.Members. Raft ids are random (see package
// datadir), so founders learn one another's in the handshake, agree on a cluster
// id, and found only when all are present and all are new. To tell, open with
// Config.Join: a new log has Status.Term 0, and stays new if closed again. Any
// other new directory, a wiped one included, opens with Config.Join and waits:
// the leader calls AddLearner, sends it a snapshot when asked, and calls Promote
// until it stops returning ErrNotReady. To replace a node, Remove its old id
// first. A lone broker grows the same way, after UpdateMember has given it an
// address. A change has taken effect when Status shows it; if the term ends
// first, ask the next leader again.
//
// A removed node stops when a member that has it in Status.Former says so. It may
// never see its own removal, and if it does, it must carry on: it may be the only
// one to have saved that commit, and the others then need its vote.
//
// # Snapshots
//
// When a follower needs entries that the journal no longer has, Progress.Snapshots
// holds a request, once. The leader's engine
//
//  1. applies that Progress, flushes the store and makes a checkpoint;
//  2. streams the request and the checkpoint's files, with checksums, while the
//     log carries on;
//  3. calls ReportSnapshot when the follower has answered or the attempt has failed,
//     without exception. Raft asks again one heartbeat after a failure, so pause
//     before reporting one.
//
// The follower's engine syncs the files into datadir's Incoming, reads their
// Applied, and calls InstallSnapshot with a function that waits for the store to
// be idle, closes it, calls datadir's ReplaceStore and opens it again. A crash
// at any point leaves either the old state or the new.
//
// Every node keeps flushed entries that some member still lacks, up to
// Config.RetainBytes, so that a restart or a snapshot can be followed by entries.
//
// # Stopping and recovering
//
// To stop a leader gently, stop proposing, call TransferLeadership, and keep
// driving the log until Status names another leader or an election timeout has
// passed. After a majority is lost for good, give the survivor with the highest
// Status.LastIndex a new cluster id, so that the others cannot reach it if they
// return, and open it once with Config.ForceAlone.
//
// A member whose journal has a damaged end opens without it, and fetches the entries
// again; refetch.go has the rules. A lone broker refuses to open.
//
// # On disk
//
// A journal entry's kind is Raft's EntryType. Kind 0 holds a proposal, or nothing
// at the start of a term. Kind 1 holds a raftpb.ConfChange whose context is the
// whole new membership. That is also what the store keeps:
//
//	{"members":[{"id":7,"name":"a","address":"host:port","learner":true}],"removed":[5]}
//
// A founder's entry 1, of term 1, holds the first membership. Raft is told that
// it is a snapshot, so that a joiner always begins with one.
package raftlog
