package format_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/internal/storage/datadir"
)

// These are stored, and a lone broker's fixture does not show them.

func TestManifestKeepsItsJSON(t *testing.T) {
	const stored = `{"broker":"b","taken":"2020-01-02T03:04:05.006Z","messages":7}`
	want := backup.Manifest{Broker: "b", Taken: time.Date(2020, 1, 2, 3, 4, 5, 6e6, time.UTC), Messages: 7}
	if got, err := json.Marshal(want); err != nil || string(got) != stored {
		t.Errorf("it is written as %s (%v)", got, err)
	}
	var got backup.Manifest
	if err := json.Unmarshal([]byte(stored), &got); err != nil || got != want {
		t.Errorf("it is read as %+v (%v)", got, err)
	}
}

func TestIdentityOfAClustersNodeKeepsItsBytes(t *testing.T) {
	const stored = "\xdb\x79\x4e\xab" + "\x01\x02\x03\x04\x05\x06\x07\x08" + "\x11\x12\x13\x14\x15\x16\x17\x18" + "\x01node"
	want := datadir.Identity{RaftID: 0x0807060504030201, ClusterID: 0x1817161514131211, Name: "node", Clustered: true}
	path := t.TempDir()
	dir, err := datadir.Open(vfs.Default, path)
	must(t, err)
	defer dir.Close()
	file := filepath.Join(path, "IDENTITY")
	must(t, os.WriteFile(file, []byte(stored), 0o600))
	if got, err := dir.Identity("", strings.NewReader("")); err != nil || got != want {
		t.Errorf("it is read as %+v (%v)", got, err)
	}
	must(t, dir.SetCluster(1, "other"))
	must(t, dir.SetCluster(want.ClusterID, want.Name))
	if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, []byte(stored)) {
		t.Errorf("it is written as %q (%v)", got, err)
	}
}

func TestAdvisoryKindsKeepTheirNumbers(t *testing.T) {
	for i, kind := range []model.AdvisoryKind{
		model.DestinationAdded, model.DestinationRemoved, model.ConnectionAdded, model.ConnectionRemoved, model.ConsumerAdded,
		model.ConsumerRemoved, model.ProducerAdded, model.ProducerRemoved, model.SubscriptionRemoved, model.MessageAdvised,
	} {
		if int(kind) != i+1 {
			t.Errorf("kind %d has become %d", i+1, kind)
		}
	}
}
