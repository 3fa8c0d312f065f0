package openwire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// everyLayout returns each combination of options for a version. The caches are one that is off, one that is emptied
// before each frame, one that turns over all the time, and Java's.
func everyLayout(version int32) (formats []Format) {
	for _, f := range layouts(version) {
		if f.CacheSize == 0 {
			for _, f.CacheSize = range []int{0, 3, freeSlots + 10, 1024} {
				formats = append(formats, f)
			}
		}
	}
	return formats
}

// hotCommands returns messages, dispatches and acknowledgements. As in real traffic, most repeat the ids of the
// one before and leave most fields null. Some cannot be encoded.
func hotCommands(r *rand.Rand, count int) (commands []Command) {
	m, dispatch, ack := order(5), &MessageDispatch{}, &MessageAck{}
	for range count {
		m = varied(r, m)
		m.BodyType, m.Empty = BodyType(r.IntN(int(BodyBlob)+1)), EmptyStrings(r.Uint32()&r.Uint32()&r.Uint32())
		switch r.IntN(40) {
		case 0:
			m.Destination.Kind = TempTopic + 1
		case 1:
			m.JMSType = strings.Repeat("x", maxTightStringBytes+1)
		case 2:
			m.DataStructure = order(2)
		case 3:
			m.MessageID.ProducerSequenceID = 0
		case 4, 5, 6, 7, 8, 9:
			m = order(r.IntN(3))
		}
		switch r.IntN(3) {
		case 0:
			commands = append(commands, m)
		case 1:
			if dispatch = varied(r, dispatch); r.IntN(8) > 0 {
				dispatch.Message = m
			}
			commands = append(commands, dispatch)
		default:
			ack = varied(r, ack)
			commands = append(commands, ack)
		}
	}
	return commands
}

// varied returns a copy of a struct with a few fields set at random, and a few set to zero. It finds the fields by
// reflection, so a new field is covered without a change here.
func varied[T any](r *rand.Rand, original *T) *T {
	changed := new(*original)
	for v, i := reflect.ValueOf(changed).Elem(), 0; i < v.NumField(); i++ {
		switch r.IntN(6) {
		case 0:
			randomize(r, v.Field(i), 0)
		case 1:
			v.Field(i).SetZero()
		}
	}
	return changed
}

func TestStraightCodeAgreesWithGeneral(t *testing.T) {
	for version := int32(1); version <= MaxVersion; version++ {
		for layout, format := range everyLayout(version) {
			t.Run(fmt.Sprintf("version %d, layout %d", version, layout), func(t *testing.T) {
				r := rand.New(rand.NewPCG(uint64(version), uint64(layout)))
				wire := wantSameEncoding(t, format, hotCommands(r, 100))
				if _, err := decodeAll(format, bytes.NewReader(wire)); err != nil {
					t.Fatal(err)
				}
				wantSameDecoding(t, format, wire)
				for range 40 {
					damaged := slices.Clone(wire[:r.IntN(min(len(wire), 1500))+1])
					damaged[r.IntN(len(damaged))] ^= 1 << r.IntN(8)
					wantSameDecoding(t, format, damaged)
				}
			})
		}
	}
}

func FuzzStraightCode(f *testing.F) {
	for version := range uint8(MaxVersion) {
		for layout, format := range everyLayout(int32(version) + 1) {
			wire := wantSameEncoding(f, format, hotCommands(rand.New(rand.NewPCG(uint64(version), uint64(layout))), 4))
			f.Add(version, uint8(layout), wire)
		}
	}
	f.Fuzz(func(t *testing.T, version, layout uint8, wire []byte) {
		formats := everyLayout(int32(version%MaxVersion) + 1)
		format := formats[int(layout)%len(formats)]
		wantSameEncoding(t, format, wantSameDecoding(t, format, wire))
	})
}

// wantSameEncoding returns the frames of those commands that can be encoded.
func wantSameEncoding(t testing.TB, format Format, commands []Command) (wire []byte) {
	t.Helper()
	straight, general := NewEncoder(format), NewEncoder(format)
	general.c.general = true
	for i, cmd := range commands {
		got, gotErr := straight.Append(nil, cmd)
		want, wantErr := general.Append(nil, cmd)
		if !bytes.Equal(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Fatalf("%+v: command %d, %.2000v, is encoded as\n%.2000x (%v)\nwant\n%.2000x (%v)", format, i, fmt.Sprintf("%+v", cmd), got, gotErr, want, wantErr)
		}
		wire = append(wire, got...)
	}
	return wire
}

// wantSameDecoding returns the commands before the first error.
func wantSameDecoding(t testing.TB, format Format, wire []byte) (commands []Command) {
	t.Helper()
	straight, general := newDecoder(format, bytes.NewReader(wire)), newDecoder(format, bytes.NewReader(wire))
	general.c.general = true
	for {
		got, gotErr := straight.Decode()
		want, wantErr := general.Decode()
		if !reflect.DeepEqual(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Fatalf("%+v: frame %d of %.4000x is\n%+v (%v)\nwant\n%+v (%v)", format, len(commands), wire, got, gotErr, want, wantErr)
		}
		if gotErr != nil {
			return commands
		}
		commands = append(commands, got)
	}
}
