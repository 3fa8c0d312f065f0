package amqp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func fromHex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func TestEveryEncodingOfAValueReadsAlike(t *testing.T) {
	type reading struct {
		kind  Kind
		flag  bool
		n     uint64
		i     int64
		f     float64
		bytes string
	}
	for want, encodings := range map[reading][]string{
		{kind: KindNull}:                      {"40"},
		{kind: KindBool, flag: true}:          {"41", "56 01"},
		{kind: KindBool}:                      {"42", "56 00"},
		{kind: KindUint}:                      {"43", "52 00", "70 00000000"},
		{kind: KindUlong, n: 255}:             {"53 ff", "80 00000000000000ff"},
		{kind: KindUshort, n: 65535}:          {"60 ffff"},
		{kind: KindByte, i: -1}:               {"51 ff"},
		{kind: KindInt, i: -2}:                {"54 fe", "71 fffffffe"},
		{kind: KindLong, i: -128}:             {"55 80", "81 ffffffffffffff80"},
		{kind: KindChar, n: 0x1F600}:          {"73 0001f600"},
		{kind: KindFloat, f: 1.5}:             {"72 3fc00000"},
		{kind: KindDecimal32, f: 7.5}:         {"74 3200004b"},
		{kind: KindDecimal32, f: 9999999}:     {"74 6cb8967f"},
		{kind: KindDecimal64, f: -0.01}:       {"84 b180000000000001"},
		{kind: KindDecimal64, f: math.Inf(1)}: {"84 7800000000000000"},
		{kind: KindDecimal128, f: 12}:         {"94 3040000000000000000000000000000c"},
		{kind: KindString, bytes: "hi"}:       {"a1 02 6869", "b1 00000002 6869"},
		{kind: KindSymbol, bytes: ""}:         {"a3 00", "b3 00000000"},
		{kind: KindList}:                      {"45", "c0 01 00", "d0 00000004 00000000"},
		{kind: KindArray}:                     {"e0 02 03 41", "f0 00000007 00000001 a3 01 78", "e0 06 01 00 53 01 50 07"},
		{kind: KindDescribed}:                 {"00 53 01 40", "00 a3 01 78 00 44 45"},
		{kind: KindTimestamp, i: 1 << 40}:     {"83 0000010000000000"},
	} {
		for _, encoding := range encodings {
			b := fromHex(encoding)
			v, rest, err := Split(append(b, 0x40))
			got := reading{v.Kind(), v.Bool(), v.Uint(), v.Int(), v.Float(), string(v.Bytes())}
			if err = errors.Join(err, Check(b)); err != nil || len(rest) != 1 || got != want {
				t.Errorf("%s gives %+v with %d bytes left, %v", encoding, got, len(rest), err)
			}
			for n := 1; n < len(b); n++ {
				if _, _, err := Split(b[:n]); err == nil || Check(b[:n]) == nil {
					t.Errorf("the first %d bytes of %s pass for a value", n, encoding)
				}
			}
		}
	}
}

func TestCountsAndNestingAreBounded(t *testing.T) {
	nested := []byte{codeList0}
	for range MaxDepth + 1 {
		list := BeginCompound(nil)
		list.AddValue(nested)
		nested = list.EndList()
	}
	for name, b := range map[string][]byte{
		"a list that claims four billion elements": fromHex("d0 00000005 ffffffff 40"),
		"an array of four billion nulls":           fromHex("f0 00000005 ffffffff 40"),
		"arrays of nulls that add up":              bytes.Repeat(fromHex("e0 02 ff 40"), 10),
		"a size of four gigabytes":                 fromHex("b0 ffffffff 00"),
		"a map with half an entry":                 fromHex("c1 02 01 40"),
		"a list with bytes after its last element": fromHex("c0 03 01 40 40"),
		"lists within lists":                       nested,
		"descriptors within descriptors":           append(make([]byte, 100_000), bytes.Repeat([]byte{codeNull}, 100_001)...),
	} {
		if err := Check(b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

var performatives = []Performative{
	&Open{ContainerID: "c", Hostname: "h", MaxFrameBytes: 512, ChannelMax: 3, IdleMillis: 9, Offered: []string{"a", strings.Repeat("b", 300)}, Desired: []string{"d"}, Properties: fromHex("c1 05 02 a3 01 6b 41")},
	&Begin{RemoteChannel: Some(0), NextOutgoingID: 1, IncomingWindow: 1 << 20, OutgoingWindow: 3, HandleMax: 4},
	&Attach{Name: "n", Handle: 300, Role: Receiver, SenderMode: SendSettled, ReceiverSettlesSecond: true, MaxMessageBytes: 1 << 40, Desired: []string{"shared"},
		Source: &Terminus{
			Kind: Source, Address: "a", Durable: 2, ExpiryPolicy: "never", TimeoutSeconds: 1, DistributionMode: "copy", Capabilities: []string{"topic"},
			Filters:        []Filter{{"jms-selector", AppendString(AppendDescriptor(nil, SelectorFilter), "a = 1")}},
			DefaultOutcome: State{Outcome: Modified, DeliveryFailed: true}, Outcomes: []string{"amqp:accepted:list"},
		}, Target: &Terminus{Kind: Target, Dynamic: true}},
	&Attach{Name: "", InitialDeliveryCount: 7, Target: &Terminus{Kind: Coordinator, Capabilities: []string{"amqp:local-transactions"}}},
	&Flow{NextIncomingID: Some(0), IncomingWindow: 2, Handle: Some(0), DeliveryCount: Some(math.MaxUint32), Credit: Some(0), Drain: true, Echo: true},
	&Transfer{Handle: 1, DeliveryID: Some(2), Format: 3, Settled: true, More: true},
	&Transfer{Aborted: true, State: State{TxID: "t"}},
	&Disposition{Role: Receiver, First: 1, Last: 9, Settled: true, State: State{Outcome: Rejected, TxID: "t", Error: NotFound.Errorf("gone")}},
	&Disposition{First: 4, Last: 4, State: State{Outcome: Declared, TxID: "t"}},
	&Detach{Handle: 1, Closed: true, Error: &Error{InvalidField, "", fromHex("c1 01 00")}},
	&End{}, &Close{Error: DecodeError.Errorf("%s", strings.Repeat("long", 100))},
	&SASLMechanisms{[]string{"PLAIN"}}, &SASLInit{"PLAIN", "\x00u\x00p"}, &SASLChallenge{}, &SASLResponse{"r"}, &SASLOutcome{SASLAuth},
}

func decode(body []byte) (Performative, []byte, error) {
	d, fields, payload, err := SplitBody(body)
	if err != nil {
		return nil, nil, err
	}
	p, err := Decode(d, fields)
	return p, payload, err
}

func TestPerformativesComeBackAsTheyWereWritten(t *testing.T) {
	for _, want := range performatives {
		encoded := want.Append(nil)
		if got, _, err := decode(encoded); errors.Join(err, Check(encoded)) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestDecoderTakesSymbolsForDescriptorsAndListsForArrays(t *testing.T) {
	for _, desired := range []string{"a3 01 78", "c0 04 01 a3 01 78", "e0 04 01 a3 01 78"} {
		fields := BeginCompound(AppendSymbol([]byte{codeDescribed}, "amqp:open:list"))
		fields.AddString("c")
		for range 7 {
			fields.AddNull()
		}
		fields.AddValue(fromHex(desired))
		want := &Open{ContainerID: "c", MaxFrameBytes: math.MaxUint32, ChannelMax: math.MaxUint16, Desired: []string{"x"}}
		if got, _, err := decode(fields.EndList()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", desired, got, err)
		}
	}
}

func TestFramesOfEachMessageAllocateNothing(t *testing.T) {
	buf := make([]byte, 0, 256)
	allocations := testing.AllocsPerRun(10, func() {
		transfer, disposition, flow := Transfer{DeliveryID: Some(1)}, Disposition{Last: 9, State: State{Outcome: Accepted}}, Flow{Credit: Some(9)}
		_, fields, rest, _ := SplitBody(flow.Append(disposition.Append(transfer.Append(buf))))
		first := transfer.Decode(fields)
		_, fields, rest, _ = SplitBody(rest)
		second := disposition.Decode(fields)
		if _, fields, _, _ = SplitBody(rest); first != nil || second != nil || flow.Decode(fields) != nil {
			t.Fatal("a frame does not decode")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// recordings returns what real clients sent while they ran the manual's examples, by the client's name.
func recordings(t testing.TB) map[string][]byte {
	all := map[string][]byte{}
	for _, client := range []string{"proton", "go-amqp", "rhea"} {
		b, err := os.ReadFile(filepath.Join("testdata", client+".bin"))
		if err != nil {
			t.Fatal(err)
		}
		all[client] = b
	}
	return all
}

// replay calls each for every frame of a connection that has a body.
func replay(in io.Reader, each func(p Performative, payload []byte)) error {
	r := NewReader(in, nil)
	defer r.Release()
	for wantsHeader := true; ; {
		if wantsHeader {
			if _, err := r.ReadProtocolHeader(); err != nil {
				return err
			}
		}
		f, err := r.Next()
		if wantsHeader = f.Type == SASLType; err != nil {
			return err
		} else if len(f.Body) == 0 {
			continue
		}
		p, payload, err := decode(f.Body)
		if err != nil {
			return err
		}
		each(p, payload)
	}
}

func TestRealClientsBytesDecode(t *testing.T) {
	for client, recorded := range recordings(t) {
		var steps []string
		err := replay(iotest.OneByteReader(bytes.NewReader(recorded)), func(p Performative, payload []byte) {
			switch p := p.(type) {
			case *Attach:
				if p.Role == Sender {
					steps = append(steps, "send to "+p.Target.Address)
				} else {
					steps = append(steps, "receive from "+p.Source.Address)
				}
			case *Transfer:
				m, err := SplitMessage(payload)
				h, headerErr := DecodeHeader(m.Header)
				if err = errors.Join(err, headerErr, Check(payload)); err != nil || !h.Durable {
					t.Errorf("%s: the header is %+v, %v", client, h, err)
				}
				steps = append(steps, string(m.FirstBody().Bytes())+" in "+string(m.ApplicationProperties.Lookup("region").Bytes()))
			case *Disposition:
				if p.Role == Receiver && p.Settled {
					steps = append(steps, p.State.Outcome.String())
				}
			case *Close:
				steps = append(steps, "close")
			}
		})
		slices.Sort(steps)
		if want := []string{"amqp:accepted:list", "close", "order 1 in north", "receive from orders", "send to orders"}; !errors.Is(err, io.EOF) || !slices.Equal(steps, want) {
			t.Errorf("%s: got %q, %v", client, steps, err)
		}
	}
}

func TestReaderKeepsALargeBufferOnlyWhileItIsNeeded(t *testing.T) {
	var lender countingLender
	large := AppendFrame(nil, AMQPType, 1, &Transfer{}, make([]byte, 60_000))
	r := NewReader(io.MultiReader(bytes.NewReader(large), bytes.NewReader(AppendFrameHeader(nil, AMQPType, 0))), &lender)
	if f, err := r.Next(); err != nil || f.Channel != 1 || len(f.Body) != len(large)-FrameHeaderBytes || lender != 1 {
		t.Fatalf("got %d bytes with %d loans, %v", len(f.Body), lender, err)
	}
	if f, err := r.Next(); err != nil || len(f.Body) != 0 || lender != 0 {
		t.Fatalf("got %d bytes with %d loans, %v", len(f.Body), lender, err)
	}
}

type countingLender int

func (l *countingLender) Lend(bool) (bool, error) { *l++; return true, nil }
func (l *countingLender) Return()                 { *l-- }

func FuzzAMQPFrames(f *testing.F) {
	for _, recorded := range recordings(f) {
		f.Add(recorded)
	}
	for _, p := range performatives {
		f.Add(AppendFrame([]byte(ProtocolHeader), AMQPType, 0, p, nil))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		_ = replay(bytes.NewReader(input), func(p Performative, payload []byte) {
			// What was accepted can be written, and what is written reads back the same.
			encoded := p.Append(nil)
			again, _, err := decode(encoded)
			if err != nil || !bytes.Equal(again.Append(nil), encoded) {
				t.Fatalf("%+v comes back as %+v, %v", p, again, err)
			}
			if _, err := SplitMessage(payload); err == nil && ExpectedBytes(payload) != int64(len(payload)) {
				t.Fatalf("a whole message of %d bytes is expected to have %d", len(payload), ExpectedBytes(payload))
			}
		})
	})
}
