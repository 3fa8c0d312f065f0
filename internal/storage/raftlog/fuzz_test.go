package raftlog

import (
	"errors"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzStep gives a message to a leader and to a follower. A member that lies can stop a log,
// but cannot make it panic, or write a journal that does not open again.
func FuzzStep(f *testing.F) {
	change, err := membership{Members: []Member{memberNamed(1), memberNamed(2), {ID: 3, Learner: true}}, Removed: []uint64{4}}.encodeChange()
	must(f, err)
	for kind := range pb.MsgForgetLeader + 1 {
		for _, entry := range []*pb.Entry{{Data: []byte("x")}, {Type: pb.EntryConfChange.Enum(), Data: change}} {
			entry.Index, entry.Term = new(uint64(3)), new(uint64(2))
			encoded, err := Message{raft: &pb.Message{
				Type: kind.Enum(), Term: new(uint64(2)), Index: new(uint64(2)), LogTerm: new(uint64(2)), Commit: new(uint64(3)),
				Reject: new(false), RejectHint: new(uint64(1)), Entries: []*pb.Entry{entry},
			}}.AppendBinary(nil)
			must(f, err)
			f.Add(encoded)
		}
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var m Message
		var err error
		testheap.Within(t, 1<<20+300*len(encoded), func() { err = m.UnmarshalBinary(encoded) })
		if err != nil {
			wantIs(t, err, ErrBadMessage)
			return
		}
		w := newNetwork(t, 1, 2, Config{ElectionTicks: 2})
		w.converge()
		for i, n := range w.nodes {
			m.raft.To, m.raft.From = &n.id, &w.nodes[1-i].id
			stepErr := n.Step(m)
			n.Tick()
			_, err := n.Advance()
			if errors.Is(stepErr, ErrBadMessage) && err != nil {
				t.Fatalf("a refused message (%v) harmed the log: %v", stepErr, err)
			}
			if err == nil {
				w.crash(n)
				w.start(n)
			}
		}
	})
}
