package openwire

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestEveryLayoutOfAVersionCarriesTheSameValues(t *testing.T) {
	for version := int32(1); version <= MaxVersion; version++ {
		sent := randomCommands(rand.New(rand.NewPCG(1, uint64(version))), version, 4)
		for _, f := range layouts(version) {
			plain := Format{Version: version, StackTrace: f.StackTrace}
			want := must(decodeAll(plain, bytes.NewReader(encodeAll(plain, sent...))))
			wantCommands(t, f, encodeAll(f, sent...), want...)
		}
	}
}

func TestFailedEncodeLeavesBufferAndCacheUsable(t *testing.T) {
	cycle := &Message{}
	cycle.DataStructure = cycle
	faults := map[string]func(*Message){
		"too long: 70000 bytes":   func(m *Message) { m.UserID = strings.Repeat("x", 70000) },
		"too long: 80000 bytes":   func(m *Message) { m.UserID = strings.Repeat("\x00", 40000) },
		"too long: 66000 bytes":   func(m *Message) { m.OriginalDestination = Destination{Topic, strings.Repeat("x", 66000)} },
		"not valid UTF-8":         func(m *Message) { m.TargetConsumerID = ConsumerID{ConnectionID: "\xff"} },
		"limit of 200000 bytes":   func(m *Message) { m.Content = make([]byte, 200000) },
		"deeper than the limit":   func(m *Message) { m.DataStructure = cycle },
		"array of 40000 elements": func(m *Message) { m.Cluster = make([]BrokerID, 40000) },
		"type 255 is unknown":     func(m *Message) { m.OriginalDestination.Kind = 20 },
	}
	for _, f := range layouts(MaxVersion) {
		f.MaxFrameBytes = 200000
		e := NewEncoder(f)
		var wire []byte
		var want []Command
		for i := range 10 { // enough to go round the cache
			for text, spoil := range faults {
				good := order(10)
				good.Destination.Name = fmt.Sprint(text, i)
				good.TransactionID = TransactionID{ConnectionID: ConnectionID(good.Destination.Name), Value: 1}
				bad := *good
				spoil(&bad)
				if f.Tight && text == "too long: 80000 bytes" {
					text = "too long: 40000 bytes"
				}
				out, err := e.Append(wire, &bad)
				if wantError(t, err, text); len(out) != len(wire) {
					t.Fatalf("%s: the buffer went from %d to %d bytes", text, len(wire), len(out))
				}
				wire, want = must(e.Append(out, good)), append(want, good)
			}
		}
		wantCommands(t, f, wire, want...)
	}
}

func TestEncodeLimitsAreExact(t *testing.T) {
	m := order(1000)
	f := stock
	f.MaxFrameBytes = int64(len(encodeAll(f, m)) - sizePrefixBytes)
	wire := encodeAll(f, m)
	wantCommands(t, f, wire, m)

	f.MaxFrameBytes--
	_, encodeErr := NewEncoder(f).Append(nil, m)
	_, decodeErr := decodeAll(f, bytes.NewReader(wire))
	for _, err := range []error{encodeErr, decodeErr} {
		want := FrameTooLargeError{Size: f.MaxFrameBytes + 1, Limit: f.MaxFrameBytes}
		if got, ok := errors.AsType[*FrameTooLargeError](err); !ok || *got != want {
			t.Errorf("got %v, want %v", err, &want)
		}
	}

	for f, limit := range map[Format]int{stock: maxTightStringBytes, loose: maxLooseStringBytes} {
		cmd := &ControlCommand{Command: strings.Repeat("x", limit)}
		wantCommands(t, f, encodeAll(f, cmd), cmd)
		cmd.Command += "x"
		if _, err := NewEncoder(f).Append(nil, cmd); !errors.Is(err, ErrStringTooLong) {
			t.Errorf("a string of %d bytes gave %v", limit+1, err)
		}
	}
}

func TestTypeNewerThanTheVersionIsNotEncoded(t *testing.T) {
	for _, cmd := range []Command{&ProducerAck{}, &MessageDispatch{Message: &Message{BodyType: BodyBlob}}} {
		_, err := NewEncoder(Format{Version: 2}).Append(nil, cmd)
		wantError(t, err, "needs wire version 3")
	}
}

func TestSplitFrameSharesContentAndJoinsToTheWholeFrame(t *testing.T) {
	m := order(1 << 20)
	m.Properties, m.DataStructure = []byte{0, 0, 0, 0}, order(5)
	for _, f := range layouts(MaxVersion) {
		for _, cmd := range []Command{m, &MessageDispatch{ConsumerID: consumer, Message: m}} {
			out, gap, err := NewEncoder(f).AppendSplit([]byte("before"), cmd)
			if err != nil || cap(out) > 4096 || &gap.Content[0] != &m.Content[0] {
				t.Fatalf("%+v: content was copied into %d bytes: %v", f, cap(out), err)
			}
			wantCommands(t, f, slices.Concat(out[len("before"):gap.At], gap.Content, out[gap.At:]), cmd)
		}
		if out, gap, _ := NewEncoder(f).AppendSplit(nil, order(0)); gap.At != len(out) || gap.Content != nil {
			t.Errorf("%+v: a frame of %d bytes without content has the gap %+v", f, len(out), gap)
		}
	}
}

func TestOneCommandCanBeEncodedForManyConnectionsAtOnce(t *testing.T) {
	commands := randomCommands(rand.New(rand.NewPCG(2, 2)), MaxVersion, 3)
	var wires [4][]byte
	var wg sync.WaitGroup
	for i := range wires {
		wg.Go(func() { wires[i] = encodeAll(stock, commands...) })
	}
	wg.Wait()
	want := encodeAll(stock, randomCommands(rand.New(rand.NewPCG(2, 2)), MaxVersion, 3)...)
	for _, wire := range wires {
		if !bytes.Equal(wire, want) {
			t.Error("encoding changed a shared command")
		}
	}
}

func TestEncoderNeverOverfillsThePeersCache(t *testing.T) {
	for _, slots := range []int{1, 100, 101, 1024, unstatedCacheSize} {
		f := stock
		f.CacheSize = slots
		var commands []Command
		for i := range 1500 {
			name := fmt.Sprint(i%1200, strings.Repeat("x", i%2*8000))
			commands = append(commands, &ProducerInfo{ProducerID: producer, Destination: Destination{Queue, name}})
		}
		wantCommands(t, f, encodeAll(f, commands...), commands...)
	}
}

func TestEmptyStringStaysDistinctFromNull(t *testing.T) {
	empty, null := &Message{Empty: EmptyCorrelationID}, &Message{}
	wantCommands(t, stock, encodeAll(stock, empty, null), empty, null)
}

func TestAnyErrorTextCanBeReported(t *testing.T) {
	for _, text := range []string{"bad \xff name", strings.Repeat("\x00", 70000), strings.Repeat("😀", 70000) + "\xff"} {
		wire := encodeAll(stock, &ExceptionResponse{Exception: &Throwable{Class: ClassJMSException, Message: text}},
			&ExceptionResponse{Exception: XAError(XAErrUnknownID, text)})
		got := must(decodeAll(stock, bytes.NewReader(wire)))
		if message := got[0].(*ExceptionResponse).Exception.Message; !strings.HasPrefix(message, text[:4]) {
			t.Errorf("%.20q arrived as %.20q", text, message)
		}
		if message := got[1].(*ExceptionResponse).Exception.Message; !strings.HasSuffix(message, "xaErrorCode:-4") {
			t.Errorf("%.20q lost its XA code", text)
		}
	}
}

func TestIDsPrintAsInJava(t *testing.T) {
	p := ProducerID{"ID:h-1:1", 2, 3}
	for want, got := range map[string]fmt.Stringer{
		"ID:h-1:1:2":                        p.Session(),
		"ID:h-1:1:2:3":                      p,
		"ID:h-1:1:-1:4":                     ConsumerID{"ID:h-1:1", -1, 4},
		"ID:h-1:1:2:3:6":                    MessageID{ProducerID: p, ProducerSequenceID: 6, BrokerSequenceID: 9},
		"ID:view":                           MessageID{TextView: "view", ProducerID: p},
		"ID:whole":                          MessageID{TextView: "ID:whole"},
		"TX:ID:h-1:1:5":                     TransactionID{ConnectionID: "ID:h-1:1", Value: 5},
		"XID:[7,globalId=ff10,branchId=61]": TransactionID{XA: true, FormatID: 7, GlobalTransactionID: "\xff\x10", BranchQualifier: "a"},
		"temp-topic://t":                    Destination{TempTopic, "t"},
	} {
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
