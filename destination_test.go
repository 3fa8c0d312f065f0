package keelmq

import (
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

func TestParseDestinationTakesSTOMPsSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"/topic/prices": "topic://prices", " /queue/a/b": "queue://a/b", "/queue/a, /topic/b": "queue://a,topic://b",
		"/remote-temp-queue/ID:1": "temp-queue://ID:1", "queue:///topic/prices": "queue:///topic/prices", "/other/x": "queue:///other/x",
	} {
		if d, err := ParseDestination(text); err != nil || d.String() != want {
			t.Errorf("%q: got %v and %v, want %s", text, d, err, want)
		}
	}
}

func TestACompositeFromSTOMPHasOnePrefixAndCanBeRepliedTo(t *testing.T) {
	const name = "queue://a,topic://b"
	d := Destination{openwire.Destination{Kind: openwire.Queue, Name: name}}
	if err := d.check(); d.String() != name || err != nil {
		t.Errorf("got %v and %v", d, err)
	}
}
