package keelmq

import (
	"reflect"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/values"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzBodyCanBeForwarded sends on whatever a handler could be given.
func FuzzBodyCanBeForwarded(f *testing.F) {
	all := []any{nil, true, int8(1), int16(2), int32(3), int64(4), float32(5), 6.5, Char(7), "\x00😀", []byte{8}, []any{map[string]any{"k": "é"}}}
	for _, m := range []*Message{{}, Text("\x00é😀"), Bytes([]byte{1}), Map(map[string]any{"k": all, "😀": "😀"}), Stream(all...)} {
		m.Properties, m.DedupKey, m.Delay = map[string]any{"p": 1.5}, "key", time.Second
		var wire openwire.Message
		if err := encode(&brokerurl.Config{}, &wire, Queue("q"), m, nil); err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(wire.BodyType), wire.Content, wire.Properties)
	}
	f.Fuzz(func(t *testing.T, bodyType uint8, content, properties []byte) {
		received := &openwire.Message{BodyType: openwire.BodyType(bodyType % 7), Content: content, Properties: properties}
		var m *Message
		var err error
		testheap.Within(t, 64<<10+300*(len(content)+len(properties)), func() { m, err = decode(&openwire.MessageDispatch{Message: received}, 0) })
		// Java takes no property without a name, and a long name may outgrow its length in modified UTF-8.
		if _, unnamed := m.Properties[""]; err != nil || unnamed || len(content)+len(properties) >= 1<<15 {
			return
		}
		var sent openwire.Message
		if err := encode(&brokerurl.Config{}, &sent, Queue("q"), m, nil); err != nil {
			t.Fatal(err)
		}
		again, err := decode(&openwire.MessageDispatch{Message: &sent}, 0)
		if err != nil || again.Kind != m.Kind || again.DedupKey != m.DedupKey || again.Text() != m.Text() {
			t.Fatalf("%+v became %+v (%v)", m, again, err)
		}
		// As values, NaNs compare by their bits.
		for _, pair := range [][2]any{{m.Properties, again.Properties}, {m.Map, again.Map}, {m.Stream, again.Stream}} {
			var both [2]primitive.Value
			for i, v := range pair {
				if both[i], err = values.ToValue[Char](v, 0); err != nil {
					t.Fatal(err)
				}
			}
			if !reflect.DeepEqual(both[0], both[1]) {
				t.Fatalf("%v became %v", pair[0], pair[1])
			}
		}
	})
}

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"orders": Queue("orders"), "queue:// orders": Queue("orders"), "TOPIC://a.>": Topic("a.>"),
		"a,topic://b": Queue("a,topic://b"),
		"":            {}, "queue://": {}, "qeueu://orders": {}, "orders?consumer.prefetchSize=0": {},
	} {
		if got, err := ParseDestination(text); got != want || (err == nil) != (want != Destination{}) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
}
