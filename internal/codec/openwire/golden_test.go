package openwire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// golden is one line of testdata/frames, which its README describes.
type golden struct {
	Name                          string
	Version                       int32
	Tight, StackTrace, SizePrefix bool
	CacheSize                     int
	Hex                           string
	Value                         any
}

// goldenStream is a run of golden frames that share a format and a cache.
type goldenStream struct {
	name   string
	format Format
	cases  []golden
	wire   []byte
}

func goldenStreams(t testing.TB) []goldenStream {
	files, err := filepath.Glob("testdata/frames/*.jsonl")
	if err != nil || len(files) == 0 {
		t.Fatalf("no golden frames: %v", err)
	}
	var streams []goldenStream
	for _, file := range files {
		lines := json.NewDecoder(bytes.NewReader(must(os.ReadFile(file))))
		lines.UseNumber()
		for first := true; lines.More(); first = false {
			var g golden
			if err := lines.Decode(&g); err != nil {
				t.Fatal(err)
			}
			f := Format{Version: g.Version, Tight: g.Tight, CacheSize: g.CacheSize, StackTrace: g.StackTrace, NoSizePrefix: !g.SizePrefix}
			if first || streams[len(streams)-1].format != f {
				streams = append(streams, goldenStream{name: filepath.Base(file), format: f})
			}
			s := &streams[len(streams)-1]
			s.cases, s.wire = append(s.cases, g), append(s.wire, must(hex.DecodeString(g.Hex))...)
		}
	}
	return streams
}

func TestGoldenFramesDecodeToJavasValuesAndEncodeToJavasBytes(t *testing.T) {
	for _, s := range goldenStreams(t) {
		t.Run(s.name, func(t *testing.T) {
			for _, r := range []io.Reader{
				bytes.NewReader(s.wire),
				iotest.OneByteReader(bytes.NewReader(s.wire)),
				iotest.DataErrReader(bytes.NewReader(s.wire)),
			} {
				// Decoding everything first shows that no command refers to the read buffer.
				commands, err := decodeAll(s.format, r)
				if err != nil || len(commands) != len(s.cases) {
					t.Fatalf("decoded %d of %d frames: %v", len(commands), len(s.cases), err)
				}
				e := NewEncoder(s.format)
				for i, g := range s.cases {
					got, want := must(json.Marshal(javaView(reflect.ValueOf(commands[i]), s.format))), must(json.Marshal(lowerKeys(g.Value)))
					if !bytes.Equal(got, want) {
						t.Errorf("%s decodes to\n%.2000s\nwant\n%.2000s", g.Name, got, want)
					}
					if frame, err := e.Append(nil, commands[i]); err != nil || hex.EncodeToString(frame) != g.Hex {
						t.Fatalf("%s encodes to (%v)\n%.1000x\nwant\n%.2000s", g.Name, err, frame, g.Hex)
					}
				}
			}
		})
	}
}

func TestGoldenFramesCoverEveryType(t *testing.T) {
	var all []byte
	for _, s := range goldenStreams(t) {
		all = append(all, must(json.Marshal(s.cases))...)
	}
	for _, info := range types[TypeNull+1:] {
		if info.name != "" && !bytes.Contains(all, []byte(`"$type":"`+info.name+`"`)) {
			t.Errorf("no golden frame holds a %s", info.name)
		}
	}
}

// lowerKeys removes the difference between Java's and Go's capitals in field names.
func lowerKeys(v any) any {
	switch v := v.(type) {
	case []any:
		out := []any{}
		for _, e := range v {
			out = append(out, lowerKeys(e))
		}
		return out
	case map[string]any:
		out := map[string]any{}
		for key, e := range v {
			if key[0] != '$' {
				e = lowerKeys(e)
			}
			out[strings.ToLower(key)] = e
		}
		return out
	}
	return v
}

// javaNames maps the fields that Java calls something else.
var javaNames = map[string]string{
	"Properties":                       "marshalledProperties",
	"JMSType":                          "type",
	"Operation":                        "type",
	"DestinationInfo.Operation":        "operationType",
	"ReceivedByDFBridge":               "recievedByDFBridge",
	"GroupFirstForConsumer":            "jmsxGroupFirstForConsumer",
	"JournalTopicAck.SubscriptionName": "subscritionName",
}

// javaView renders a value as the golden files do, with nil for what they leave out.
func javaView(v reflect.Value, f Format) any {
	if v.IsZero() {
		return nil
	}
	switch x := v.Interface().(type) {
	case *NullFrame:
		return nil
	case []byte:
		return hex.EncodeToString(x)
	case [8]byte:
		return hex.EncodeToString(x[:])
	case *Throwable:
		return throwableView(x, f)
	case Destination:
		return map[string]any{"$type": x.Type().String(), "physicalname": x.Name}
	case ConnectionID, BrokerID:
		return map[string]any{"$type": x.(Object).Type().String(), "value": fmt.Sprint(x)}
	case TransactionID:
		if x.XA {
			return map[string]any{
				"$type": x.Type().String(), "formatid": x.FormatID,
				"globaltransactionid": fmt.Sprintf("%x", x.GlobalTransactionID),
				"branchqualifier":     fmt.Sprintf("%x", x.BranchQualifier),
			}
		}
		return structView(x, f)
	case Object:
		return structView(x, f)
	}
	if v.Kind() != reflect.Slice {
		return v.Interface()
	}
	list := []any{}
	for i := range v.Len() {
		list = append(list, javaView(v.Index(i), f))
	}
	return list
}

func structView(o Object, f Format) map[string]any {
	view := map[string]any{"$type": o.Type().String()}
	var empty EmptyStrings
	if cmd, ok := o.(Command); ok {
		empty = cmd.Head().empty
	}
	properties := []byte(nil)
	switch o := o.(type) {
	case *WireFormatInfo:
		properties = o.Properties
	case *Message:
		properties, empty = o.Properties, o.Empty
		if o.Content != nil {
			view["$body"] = primitiveView(must(o.Body().Value(1 << 20)))
		}
	}
	if properties != nil {
		view["$properties"] = primitiveView(primitive.MapOf(must(primitive.DecodeMap(properties))))
	}
	v, bit := reflect.Indirect(reflect.ValueOf(o)), EmptyStrings(1)
	for _, field := range reflect.VisibleFields(v.Type()) {
		if field.Anonymous || !field.IsExported() || field.Name == "BodyType" || field.Name == "Empty" {
			continue
		}
		value := javaView(v.FieldByIndex(field.Index), f)
		if id, ok := v.FieldByIndex(field.Index).Interface().(ConnectionID); ok && o.Type() >= TypeSessionID {
			value = string(id)
		}
		if field.Type == reflect.TypeFor[string]() {
			if empty&bit != 0 {
				value = ""
			}
			bit <<= 1
		}
		name := field.Name
		for _, key := range []string{field.Name, v.Type().Name() + "." + field.Name} {
			if javaName, ok := javaNames[key]; ok {
				name = javaName
			}
		}
		if value != nil {
			view[strings.ToLower(name)] = value
		}
	}
	return view
}

func throwableView(t *Throwable, f Format) any {
	if t == nil {
		return nil
	}
	view := map[string]any{"class": t.Class, "message": t.Message}
	if t.nullMessage {
		view["message"] = nil
	}
	if f.StackTrace {
		stack := []any{}
		for _, s := range t.Stack {
			stack = append(stack, []any{s.Class, s.Method, javaView(reflect.ValueOf(s.File), f), s.Line})
		}
		view["stack"], view["cause"] = stack, throwableView(t.Cause, f)
	}
	return view
}

func primitiveView(v primitive.Value) any {
	var view any
	switch v.Kind() {
	case primitive.KindNull:
		return nil
	case primitive.KindBool:
		view = v.Bool()
	case primitive.KindFloat:
		view = strconv.FormatUint(uint64(math.Float32bits(float32(v.Float64()))), 16)
	case primitive.KindDouble:
		view = strconv.FormatUint(math.Float64bits(v.Float64()), 16)
	case primitive.KindString:
		view = v.Text()
	case primitive.KindBytes:
		view = hex.EncodeToString(v.Bytes())
	case primitive.KindMap:
		entries := map[string]any{}
		for key, e := range v.Map() {
			entries[key] = primitiveView(e)
		}
		view = entries
	case primitive.KindList:
		list := []any{}
		for _, e := range v.List() {
			list = append(list, primitiveView(e))
		}
		view = list
	default:
		view = v.Int64()
	}
	return map[string]any{v.Kind().String(): view}
}
