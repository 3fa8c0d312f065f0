package peer

import (
	"context"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func readingFormat2(cfg *Config) { cfg.Self.Reads = record.Format2 }

func TestSwitchCutsOffOnlyTheNodeThatAnnouncesNoFormat(t *testing.T) {
	leader, current, older := start(t, 1, readingFormat2), start(t, 2, readingFormat2), start(t, 3, nil)
	connect(t, older, leader)
	connect(t, current, leader)
	eventually(t, "the leader has dialled both", func() bool { return leader.link(2).reaches(record.Format2) && leader.link(3).reaches(record.Format1) })

	leader.RequireFormat(record.Format2)
	leader.Send(message(1, 3, []byte("format 2")))
	leader.Send(message(1, 2, []byte("format 2")))
	var arrivals Arrivals
	eventually(t, "the current node has the message", func() bool {
		current.Take(&arrivals)
		return len(arrivals.Messages) == 1
	})
	leader.SetMembers([]raftlog.Member{member(leader), member(current), member(older)}, nil)
	eventually(t, "both sides can say why", func() bool { return leader.Mismatch(3) != nil && older.Mismatch(1) != nil })
	for _, err := range []error{leader.Mismatch(3), older.Mismatch(1)} {
		if !strings.Contains(err.Error(), `run the newer KeelMQ on node "n3"`) {
			t.Errorf("the reason is %v", err)
		}
	}
	if older.Take(&arrivals); len(arrivals.Messages) > 0 {
		t.Error("the older node was sent what it cannot read")
	}
}

func TestSnapshotIsWithheldIfTheSwitchComesBeforeItsCheckpoint(t *testing.T) {
	sender := start(t, 1, readingFormat2)
	incoming := t.TempDir()
	connect(t, sender, start(t, 2, func(cfg *Config) {
		cfg.Snapshot = func(_ context.Context, s *Snapshot) error {
			_, err := s.Save(vfs.Default, incoming)
			if err == nil {
				t.Error("the older node got the snapshot")
			}
			return err
		}
	}))
	_, err := sender.SendSnapshot(t.Context(), raftlog.SnapshotRequest{From: 1, To: 2}, vfs.Default, t.TempDir(), func() error {
		sender.RequireFormat(record.Format2)
		return nil
	})
	wantError(t, err, Mismatch, "reads up to data format 1")
}
