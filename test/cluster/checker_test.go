package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// history is what the clients saw during a run, and what the cluster held after it.
type history struct {
	// routes says, for each producer, where each part of one of its sends must end
	// up. A send of several parts is a transaction.
	routes map[string][]string
	// outcomes holds each producer's sends, by their number.
	outcomes map[string][]outcome
	places   map[string]*place
}

type outcome string

const (
	confirmed outcome = "confirmed"
	unknown   outcome = "unknown"
	// refused is a promise that the send was not stored.
	refused outcome = "refused"
)

// place is a queue or a subscription, with its messages in the order in which they were seen.
type place struct {
	// consumed is set if they were delivered during the faults, and so may have come
	// more than once. Otherwise they were browsed afterwards.
	consumed bool
	// unordered is set for messages that were delayed or moved.
	unordered bool
	seen      []sighting
}

type sighting struct {
	label
	redelivered bool
}

// label is what a message's body starts with.
type label struct {
	producer     string
	number, part int
}

func (l label) String() string { return fmt.Sprintf("%s %d %d", l.producer, l.number, l.part) }

type violation string

const (
	lost        violation = "confirmed and lost"
	storedTwice violation = "stored twice"
	unflagged   violation = "repeated without the flag"
	halfApplied violation = "half applied"
	outOfOrder  violation = "out of order"
	neverSent   violation = "stored but never sent there, or refused"
)

// findings is the messages that show each violation.
type findings map[violation][]label

func (f findings) String() string {
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(f)) {
		lines = append(lines, fmt.Sprintf("%d %s, such as %q", len(f[kind]), kind, f[kind][:min(5, len(f[kind]))]))
	}
	return strings.Join(lines, "\n")
}

func (h *history) check() findings {
	found, present := findings{}, map[label]bool{}
	note := func(kind violation, l label) { found[kind] = append(found[kind], l) }
	for name, p := range h.places {
		// A repeat may overtake the first delivery, so what counts is that only one of them claims to be the first.
		claimedFirst, latest := map[label]bool{}, map[string]label{}
		for _, s := range p.seen {
			route, outcomes := h.routes[s.producer], h.outcomes[s.producer]
			if s.part >= len(route) || route[s.part] != name || s.number >= len(outcomes) || outcomes[s.number] == refused {
				note(neverSent, s.label)
				continue
			}
			switch last, begun := latest[s.producer]; {
			case present[s.label] && !p.consumed:
				note(storedTwice, s.label)
			case claimedFirst[s.label] && !s.redelivered:
				note(unflagged, s.label)
			case present[s.label] || p.unordered || outcomes[s.number] != confirmed:
				// A send that was given up may still arrive after the next one.
			case begun && (s.number < last.number || s.number == last.number && s.part < last.part):
				note(outOfOrder, s.label)
			default:
				latest[s.producer] = s.label
			}
			present[s.label] = true
			claimedFirst[s.label] = claimedFirst[s.label] || !s.redelivered
		}
	}
	for producer, outcomes := range h.outcomes {
		for number, outcome := range outcomes {
			var missing []label
			for part := range h.routes[producer] {
				if l := (label{producer, number, part}); !present[l] {
					missing = append(missing, l)
				}
			}
			if missing != nil && outcome == confirmed {
				note(lost, missing[0])
			}
			if missing != nil && len(missing) < len(h.routes[producer]) {
				note(halfApplied, missing[0])
			}
		}
	}
	return found
}

func TestCheckerFindsEachViolationAndNothingElse(t *testing.T) {
	// p sends 0 and 2 with confirmation, 1 without, and 3 is refused. t commits 0, and 1 is in doubt.
	const kept, live = "p0.0 p2.0 t0.0", "t0.1"
	for _, c := range []struct {
		name, kept, live string
		want             []violation
	}{
		{"sound", kept, live, nil},
		{"sends in doubt took effect, one of them late", "p0.0 p2.0 p1.0 t0.0 t1.0", "t0.1 t1.1", nil},
		{"a flagged repeat", kept, "t0.1 t0.1! t0.1!", nil},
		{"a flagged repeat that overtook", kept, "t0.1! t0.1", nil},
		{"a lost send", "p0.0 t0.0", live, []violation{lost}},
		{"a lost commit", "p0.0 p2.0", "", []violation{lost}},
		{"half of a confirmed commit", kept, "", []violation{lost, halfApplied}},
		{"half of a commit in doubt", kept + " t1.0", live, []violation{halfApplied}},
		{"a duplicate", kept + " p2.0!", live, []violation{storedTwice}},
		{"an unflagged repeat", kept, "t0.1 t0.1! t0.1", []violation{unflagged}},
		{"a swap", "p2.0 p0.0 t0.0", live, []violation{outOfOrder}},
		{"a refused send", kept + " p3.0", live, []violation{neverSent}},
		{"an invented send", kept + " p4.0", live, []violation{neverSent}},
		{"a send in the wrong place", kept, live + " p1.0", []violation{neverSent}},
	} {
		h := &history{
			routes:   map[string][]string{"p": {"kept"}, "t": {"kept", "live"}},
			outcomes: map[string][]outcome{"p": {confirmed, unknown, confirmed, refused}, "t": {confirmed, unknown}},
			places:   map[string]*place{"kept": {}, "live": {consumed: true}},
		}
		for name, text := range map[string]string{"kept": c.kept, "live": c.live} {
			for word := range strings.FieldsSeq(text) {
				h.places[name].seen = append(h.places[name].seen, sighting{label{word[:1], int(word[1] - '0'), int(word[3] - '0')}, len(word) > 4})
			}
		}
		if got := slices.Sorted(maps.Keys(h.check())); !slices.Equal(got, c.want) {
			t.Errorf("%s: found %q, want %q", c.name, got, c.want)
		}
	}
}
