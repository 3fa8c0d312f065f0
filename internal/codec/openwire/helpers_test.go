package openwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// stock is what a Java client and a broker agree on by default.
var stock = Format{Version: MaxVersion, Tight: true, CacheSize: 1024, StackTrace: true}

var (
	loose    = Format{Version: MaxVersion, StackTrace: true}
	producer = ProducerID{"ID:shop.example-41234-1700000000000-1:1", 1, 1}
	consumer = ConsumerID{"ID:depot.example-41235-1700000000000-1:1", 1, 1}
	orders   = Destination{Queue, "orders"}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func order(contentBytes int) *Message {
	content := make([]byte, contentBytes)
	for i := range content {
		content[i] = byte(i % 251)
	}
	return &Message{
		Header: Header{CommandID: 7, ResponseRequired: true}, BodyType: BodyBytes,
		ProducerID: producer, Destination: orders,
		MessageID:  MessageID{ProducerID: producer, ProducerSequenceID: 70000, BrokerSequenceID: 900000},
		Persistent: true, Priority: 4, Timestamp: 1700000000000, Content: content,
	}
}

func newDecoder(f Format, r io.Reader) *Decoder {
	d := NewDecoder(r, f.MaxFrameBytes)
	d.SetFormat(f)
	return d
}

func encodeAll(f Format, commands ...Command) (wire []byte) {
	e := NewEncoder(f)
	for _, cmd := range commands {
		wire = must(e.Append(wire, cmd))
	}
	return wire
}

// decodeAll returns the commands before the end of r or the first error.
func decodeAll(f Format, r io.Reader) (commands []Command, err error) {
	for d := newDecoder(f, r); ; {
		cmd, err := d.Decode()
		if errors.Is(err, io.EOF) {
			return commands, nil
		} else if err != nil {
			return commands, err
		}
		commands = append(commands, cmd)
	}
}

func wantCommands(t *testing.T, f Format, wire []byte, want ...Command) {
	t.Helper()
	got, err := decodeAll(f, bytes.NewReader(wire))
	if err != nil || len(got) != len(want) {
		t.Fatalf("%+v: decoded %d of %d frames: %v", f, len(got), len(want), err)
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("%+v: frame %d is\n%.4000s\nwant\n%.4000s", f, i, must(json.Marshal(got[i])), must(json.Marshal(want[i])))
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// layouts returns each combination of options for a version.
func layouts(version int32) (formats []Format) {
	for bits := range 16 {
		formats = append(formats, Format{
			Version: version, Tight: bits&1 != 0, CacheSize: bits & 2 * 55, StackTrace: bits&4 != 0, NoSizePrefix: bits&8 != 0,
		})
	}
	return formats
}

// randomCommands returns commands of every type in a version, with arbitrary fields.
func randomCommands(r *rand.Rand, version int32, each int) (commands []Command) {
	for range each {
		for t, info := range types {
			if info.create == nil || info.since > version || Type(t) == TypeNull {
				continue
			}
			cmd := info.create()
			randomize(r, reflect.ValueOf(cmd).Elem(), 0)
			// Java replaces a null MimeType or SubscribedDestination.
			switch cmd := cmd.(type) {
			case *Message:
				cmd.BodyType, cmd.MimeType = BodyType(Type(t)-TypeMessage), "a/b"
			case *SubscriptionInfo:
				cmd.SubscribedDestination = orders
			}
			commands = append(commands, cmd)
		}
	}
	return commands
}

// randomize fills v with values that Java, too, keeps as they are.
func randomize(r *rand.Rand, v reflect.Value, depth int) {
	connection := ConnectionID(fmt.Sprint("ID:é-", r.IntN(3)))
	destination := Destination{Queue + DestinationKind(r.IntN(4)), fmt.Sprint("ID:d:", r.IntN(40))}
	session := SessionID{connection, r.Int64N(3)}
	producer := ProducerID{connection, session.Value, r.Int64N(3)}
	switch p := v.Addr().Interface().(type) {
	case *BodyType, *EmptyStrings:
	case *ConnectionID:
		*p = connection
	case *BrokerID:
		*p = BrokerID(connection)
	case *SessionID:
		*p = session
	case *ProducerID:
		*p = producer
	case *ConsumerID:
		*p = ConsumerID(producer)
	case *[]ConsumerID:
		*p = [][]ConsumerID{nil, {consumer, ConsumerID(producer)}}[r.IntN(2)] // Java makes an empty path null
	case *Destination:
		*p = []Destination{{}, destination, destination}[r.IntN(3)]
	case *Object:
		*p = []Object{nil, destination, connection, session, producer}[r.IntN(5)]
	case *TransactionID:
		*p = []TransactionID{
			{}, {ConnectionID: connection, Value: r.Int64N(99)},
			{XA: true, FormatID: -r.Int32N(3), GlobalTransactionID: "\xff\x00", BranchQualifier: string(connection)},
		}[r.IntN(3)]
	case **Throwable:
		*p = []*Throwable{nil, {Class: ClassThrowable, Message: "no", Stack: []StackFrame{{"C", "m", "C.java", 3}}}}[r.IntN(2)]
	case *string:
		*p = []string{"", "a", "some longer text", "\x00é€😀"}[r.IntN(4)]
	case *int8:
		*p = int8(r.IntN(10)) // Java clamps a message's priority
	case *bool:
		*p = r.IntN(2) == 0
	default:
		randomizeByKind(r, v, depth)
	}
}

func randomizeByKind(r *rand.Rand, v reflect.Value, depth int) {
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				randomize(r, v.Field(i), depth)
			}
		}
	case depth > 2 || r.IntN(4) == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		randomize(r, v.Elem(), depth+1)
	case kind == reflect.Slice:
		n := r.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			randomize(r, v.Index(i), depth+1)
		}
	}
}
