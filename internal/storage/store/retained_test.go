package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func retainAt(p model.Position, topic string) []record.Op {
	slot := record.RetainedSlot(p, int64(p%3))
	header := record.EncodeHeader(&model.Header{Destination: model.Destination{Kind: model.Topic, Name: topic}})
	return []record.Op{
		&record.Put{Slots: []record.Slot{slot}, Header: header, Content: []byte("body"), Bytes: 10},
		&record.Retain{Topic: topic, Entry: record.Ref{Slot: slot, Bytes: 10}},
	}
}

// retained reads every page, and returns the position of each topic's message.
func (s *testStore) retained(topics string, maxBytes int) (found map[string]model.Position, pages int) {
	found = map[string]model.Position{}
	for from := ""; ; {
		page, err := s.Read(record.Read{Retained: &record.RetainedRead{Topics: topics, From: from}, MaxBytes: maxBytes})
		must(s.t, err)
		for _, e := range page.Entries {
			if found[e.Message.Destination.Name] != 0 {
				s.t.Fatalf("%q came twice", e.Message.Destination.Name)
			}
			found[e.Message.Destination.Name] = e.Position
		}
		if from, pages = page.Retained.Next, pages+1; page.Done {
			return found, pages
		}
	}
}

func TestRetainedMessagesAreFoundAsPatternsMatchThem(t *testing.T) {
	fs := vfs.NewMem()
	s := openTestStore(t, fs)
	defer func() { s.close() }()
	random := rand.New(rand.NewPCG(1, 2))
	name := func(segments ...string) string {
		parts := make([]string, 1+random.IntN(4))
		for i := range parts {
			parts[i] = segments[random.IntN(len(segments))]
		}
		return strings.Join(parts, ".")
	}
	plain := []string{"", "a", "a-", "a\x00", "a/", "ab", "+", ")", "\xff"}
	want := map[string]model.Position{}
	for p := model.Position(1); p <= 3000; p++ {
		switch topic := name(plain...); {
		case topic == "":
		case random.IntN(4) > 0:
			s.commit(retainAt(p, topic)...)
			want[topic] = p
		default:
			through := model.Position(random.IntN(int(p)))
			if s.commit(&record.Unretain{Topic: topic, Through: through}); want[topic] <= through {
				delete(want, topic)
			}
		}
		if p%1000 == 0 {
			s.flush()
			s.close()
			s = openTestStore(t, fs)
		}
		if pattern := name(append(plain, "*", "*", "*", "*", "*", ">")...); p%5 == 0 && pattern != "" {
			matching := maps.Clone(want)
			maps.DeleteFunc(matching, func(topic string, _ model.Position) bool { return !model.Match(pattern, topic) })
			if got, _ := s.retained(pattern, 1+random.IntN(8000)); !maps.Equal(got, matching) {
				t.Fatalf("%q finds %q, want %q", pattern, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(matching)))
			}
		}
	}
	page, err := s.Read(record.Read{Retained: &record.RetainedRead{}})
	if must(t, err); page.Retained.Totals != (record.RetainedTotals{Messages: uint64(len(want)), Bytes: 10 * uint64(len(want)), Expiration: 1}) {
		t.Errorf("the totals of %d messages are %+v", len(want), page.Retained.Totals)
	}
}

func TestPatternSkipsTheTopicsThatItCannotMatch(t *testing.T) {
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	for i := range 8 * maxScanTopics {
		s.commit(retainAt(model.Position(i+1), fmt.Sprintf("site.%d.device.%d", i%8, i/8))...)
	}
	for pattern, want := range map[string]int{"site.*.device.77": 8, "*.3.*.5": 1, "site.*.other.>": 0, "other.>": 0, "site.*": 0} {
		if got, pages := s.retained(pattern, 1<<20); len(got) != want || pages != 1 {
			t.Errorf("%s finds %d messages in %d pages, want %d in one", pattern, len(got), pages, want)
		}
	}
}

func TestOlderRetainedMessageDoesNotReplaceANewerOne(t *testing.T) {
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	s.commit(retainAt(9, "t")...)
	s.commit(retainAt(4, "t")...)
	if got, _ := s.retained("t", 1); got["t"] != 9 || s.Usage().LiveBytes != 10 {
		t.Errorf("got %v, with %+v", got, s.Usage())
	}
}
