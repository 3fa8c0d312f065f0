package convert

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

const now, noLimit = 1_700_000_000_000, 1 << 30

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func text(s string) amqp.Value   { return amqp.AppendString(nil, s) }
func symbol(s string) amqp.Value { return amqp.AppendSymbol(nil, s) }
func long(n int64) amqp.Value    { return amqp.AppendLong(nil, n) }

func compound(values ...amqp.Value) *amqp.Compound {
	c := amqp.BeginCompound(nil)
	for _, v := range values {
		c.AddValue(v)
	}
	return &c
}

func described(d amqp.Descriptor, v amqp.Value) []byte {
	return append(amqp.AppendDescriptor(nil, d), v...)
}
func value(v amqp.Value) []byte { return described(amqp.ValueSection, v) }
func data(s string) []byte      { return described(amqp.DataSection, amqp.AppendBinary(nil, s)) }
func typed(contentType string) []byte {
	return (&amqp.Properties{ContentType: contentType}).Append(nil)
}

func annotated(entries ...amqp.Value) []byte {
	return described(amqp.MessageAnnotationsSection, compound(entries...).EndMap())
}

func wished(bodyType int8) []byte {
	return annotated(symbol(bodyTypeAnnotation), amqp.AppendByte(nil, bodyType))
}

func arrive(sections ...[]byte) *model.Message {
	return must(FromAMQP(slices.Concat(sections...), now, noLimit))
}

func leave(m *model.Message) amqp.Message {
	head, body := AppendAMQP(nil, &model.Delivery{Message: m, Destination: cmp.Or(m.Destination, model.Destination{Kind: model.Queue, Name: "q"})}, now)
	encoded := slices.Concat(head, body)
	if err := amqp.Check(encoded); err != nil {
		panic(err)
	}
	return must(amqp.SplitMessage(encoded))
}

func TestBodiesGetTheJMSTypeThatFits(t *testing.T) {
	nested, number := value(compound(compound().EndList()).EndList()), value(long(7))
	numberKeyed, badText := value(compound(long(1), long(2)).EndMap()), value(text("caf\xe9"))
	raw := func(s string) primitive.Value { return primitive.Bytes([]byte(s)) }
	for name, c := range map[string]struct {
		encoded []byte
		kind    model.BodyKind
		want    primitive.Value
	}{
		"no body":              {typed("a/b"), model.NoBody, primitive.Value{}},
		"null":                 {value(amqp.AppendNull(nil)), model.TextBody, primitive.Value{}},
		"null wished as a map": {slices.Concat(wished(2), value(amqp.AppendNull(nil))), model.MapBody, primitive.MapOf(primitive.Map{})},
		"a string":             {value(text("a\x00\U0001F600")), model.TextBody, primitive.String("a\x00\U0001F600")},
		"a long string":        {value(text("x" + strings.Repeat("\U0001F600", 20_000))), model.TextBody, primitive.String("x" + strings.Repeat("\U0001F600", 20_000))},
		"a wish that is wrong": {slices.Concat(wished(2), value(text("a"))), model.TextBody, primitive.String("a")},
		"JSON in two sections": {slices.Concat(typed("application/vnd.a+JSON; charset=UTF-8"), data("{"), data("}")), model.TextBody, primitive.String("{}")},
		"text wished as bytes": {slices.Concat(wished(3), typed("text/plain"), data("a")), model.BytesBody, raw("a")},
		"data wished as text":  {slices.Concat(wished(5), data("a")), model.TextBody, primitive.String("a")},
		"another charset":      {slices.Concat(typed("text/plain;charset=utf-16"), data("a\x00")), model.BytesBody, raw("a\x00")},
		"text that is not":     {slices.Concat(typed("text/plain"), data("\xff")), model.BytesBody, raw("\xff")},
		"data":                 {slices.Concat(data("one"), data("two")), model.BytesBody, raw("onetwo")},
		"a binary":             {value(amqp.AppendBinary(nil, "b")), model.BytesBody, raw("b")},
		"an object":            {slices.Concat(typed(javaObjectType), data("\xac\xed")), model.ObjectBody, raw("\xac\xed")},
		"a map":                {value(compound(symbol("k"), long(1)).EndMap()), model.MapBody, primitive.MapOf(primitive.Map{"k": primitive.Long(1)})},
		"a list":               {value(compound(long(1), nil).EndList()), model.StreamBody, primitive.ListOf(primitive.Long(1), primitive.Value{})},
		"sequences": {slices.Concat(described(amqp.SequenceSection, compound(long(1)).EndList()), described(amqp.SequenceSection, compound(text("b")).EndList())),
			model.StreamBody, primitive.ListOf(primitive.Long(1), primitive.String("b"))},
		"a nested list":       {nested, model.BytesBody, primitive.Bytes(nested)},
		"a number":            {number, model.BytesBody, primitive.Bytes(number)},
		"numbers for keys":    {numberKeyed, model.BytesBody, primitive.Bytes(numberKeyed)},
		"a string that isn't": {badText, model.BytesBody, primitive.Bytes(badText)},
	} {
		m := ToJMS(arrive(c.encoded))
		if got, err := jmsBody(m).Value(0); err != nil || m.Body != c.kind || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s gives the kind %d with %.100v, %v", name, m.Body, got, err)
		}
	}
}

func TestBodyThatWouldOutgrowAFrameStaysBytes(t *testing.T) {
	zeros := value(compound(slices.Repeat([]amqp.Value{amqp.AppendUlong(nil, 0)}, 1000)...).EndList())
	for _, encoded := range [][]byte{zeros, value(text(strings.Repeat("\x00", 1500)))} {
		if m := must(FromAMQP(encoded, now, 2000)); m.Body != model.BytesBody || !bytes.Equal(ToJMS(m).Content, encoded) {
			t.Errorf("the kind is %d, and the content has %d bytes", m.Body, len(ToJMS(m).Content))
		}
	}
}

func TestHeaderAndPropertiesBecomeThoseOfJMS(t *testing.T) {
	application := map[string]struct {
		sent amqp.Value
		want primitive.Value
	}{
		"small ubyte": {amqp.AppendUbyte(nil, 5), primitive.Byte(5)}, "ubyte": {amqp.AppendUbyte(nil, 255), primitive.Short(255)},
		"ushort": {amqp.AppendUshort(nil, 65535), primitive.Int(65535)}, "small uint": {amqp.AppendUint(nil, 5), primitive.Int(5)},
		"uint": {amqp.AppendUint(nil, math.MaxUint32), primitive.Long(math.MaxUint32)}, "ulong": {amqp.AppendUlong(nil, math.MaxUint64), primitive.String("18446744073709551615")},
		"symbol": {symbol("s"), primitive.String("s")}, "char": {amqp.AppendChar(nil, '€'), primitive.Char('€')},
		"timestamp": {amqp.AppendTimestamp(nil, 9), primitive.Long(9)}, "decimal": {[]byte("\x74\x32\x00\x00\x4b"), primitive.Float(7.5)},
		"uuid": {amqp.AppendUUID(nil, [16]byte{0xab}), primitive.String("ab000000-0000-0000-0000-000000000000")},
	}
	entries, want := compound(text("nested"), compound().EndList()), primitive.Map{
		ContentTypeProperty: primitive.String("a/b"), contentEncodingProperty: primitive.String("gzip"), replyGroupProperty: primitive.String("rg"),
		"JMS_AMQP_MA_x-opt-trace": primitive.Long(1), "JMS_AMQP_FT_sum": primitive.Long(2),
	}
	for name, p := range application {
		entries.AddValue(text(name))
		entries.AddValue(p.sent)
		want[name] = p.want
	}
	m := arrive(
		amqp.Header{Durable: true, Priority: 200, TTLMillis: amqp.Some(5000)}.Append(nil),
		annotated(symbol("x-opt-trace"), long(1), symbol(toKindAnnotation), amqp.AppendByte(nil, 1), symbol(replyKindAnnotation), amqp.AppendByte(nil, 1)),
		(&amqp.Properties{
			MessageID: text("order-1"), CorrelationID: amqp.AppendUlong(nil, 7), To: "news", ReplyTo: "temp-queue://ID:a:1", Subject: "invoice", UserID: "ann",
			ContentType: "a/b", ContentEncoding: "gzip", CreationTime: 12, Group: "g", GroupSequence: amqp.Some(3), ReplyGroup: "rg",
		}).Append(nil),
		described(amqp.ApplicationPropertiesSection, entries.EndMap()), data(""), described(amqp.FooterSection, compound(symbol("sum"), long(2)).EndMap()))
	if got := must(primitive.DecodeMap(m.Properties)); !reflect.DeepEqual(got, want) {
		t.Errorf("the properties are %v", got)
	}
	wantHeader := model.Header{
		ID: model.MessageID{Text: "AMQP_NO_PREFIX:order-1"}, Destination: model.Destination{Kind: model.Topic, Name: "news"}, ReplyTo: model.Destination{Kind: model.TempQueue, Name: "ID:a:1"},
		CorrelationID: "AMQP_ULONG:7", Type: "invoice", UserID: "ann", GroupID: "g", GroupSequence: 3, Timestamp: 12, Expiration: now + 5000,
		Priority: 9, Persistent: true, Body: model.BytesBody, Encoding: model.AMQPEncoding, Properties: m.Properties,
	}
	if !reflect.DeepEqual(m.Header, wantHeader) {
		t.Errorf("the header is %+v", m.Header)
	}
	if plain := arrive(data("")); plain.Persistent || plain.Priority != 4 || plain.Expiration != 0 || plain.Timestamp != now {
		t.Errorf("a message without a header has %+v", plain.Header)
	}
	if m := arrive(amqp.Header{TTLMillis: amqp.Some(1)}.Append(nil), (&amqp.Properties{ExpiryTime: 99}).Append(nil)); m.Expiration != 99 {
		t.Errorf("with both kinds of expiry, the expiration is %d", m.Expiration)
	}
}

func TestIDsOfEveryTypeConvertBack(t *testing.T) {
	for want, id := range map[string]amqp.Value{
		"plain": text("plain"), "AMQP_STRING:ID:AMQP_ULONG:1": text("ID:AMQP_ULONG:1"), "AMQP_ULONG:0": amqp.AppendUlong(nil, 0),
		"AMQP_BINARY:00FF": amqp.AppendBinary(nil, "\x00\xff"), "AMQP_UUID:01020000-0000-0000-0000-000000000000": amqp.AppendUUID(nil, [16]byte{1, 2}),
	} {
		if got := idText(id); got != want || !bytes.Equal(idValue(got), id) || want != "plain" && !bytes.Equal(idValue("ID:"+got), id) {
			t.Errorf("%x gives %q, and comes back as %x", id, got, idValue(got))
		}
	}
	for id, want := range map[string]string{"ID:AMQP_NO_PREFIX:a": "a", "AMQP_ULONG:x": "AMQP_ULONG:x", "AMQP_UUID:00": "AMQP_UUID:00"} {
		if got := idValue(id); !bytes.Equal(got, text(want)) {
			t.Errorf("%s gives %q", id, got)
		}
	}
}

func TestAnnotationsBecomeATimetable(t *testing.T) {
	due, delay := symbol(deliveryTimeAnnotation), symbol(delayAnnotation)
	for name, c := range map[string]struct {
		entries []amqp.Value
		want    primitive.Value
	}{
		"a delay":             {[]amqp.Value{delay, amqp.AppendUint(nil, 50)}, primitive.Long(50)},
		"a time and a delay":  {[]amqp.Value{due, amqp.AppendTimestamp(nil, now+7), delay, long(50)}, primitive.Long(7)},
		"a time that is past": {[]amqp.Value{delay, long(50), due, long(now - 1)}, primitive.Value{}},
		"a double":            {[]amqp.Value{due, amqp.AppendDouble(nil, now+9)}, primitive.Long(9)},
		"not a time":          {[]amqp.Value{due, text("soon")}, primitive.String("soon")},
	} {
		if got := model.Property(&arrive(annotated(c.entries...)).Header, delayProperty); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s gives the delay %v", name, got)
		}
	}
	if m := arrive(annotated(symbol("x-opt-delivery-cron"), text("0 * * * *"))); model.TextProperty(&m.Header, "AMQ_SCHEDULED_CRON") == "" || leave(m).Annotations != nil {
		t.Error("the cron is not in the header, or still in the annotations")
	}
}

func TestJMSMessagesComeBackFromAMQPAsTheyWere(t *testing.T) {
	properties := primitive.Map{
		"b": primitive.Byte(-1), "s": primitive.Short(2), "i": primitive.Int(300), "l": primitive.Long(4), "f": primitive.Float(1.5), "d": primitive.Double(2.5),
		"z": primitive.Bool(true), "c": primitive.Char('é'), "t": primitive.String("\U0001F600"), "x": primitive.Bytes([]byte{1}),
		contentEncodingProperty: primitive.String("identity"), "JMS_AMQP_MA_x-opt-trace": primitive.Int(1), "JMS_AMQP_FT_sum": primitive.Int(2),
	}
	for _, body := range []openwire.Body{
		{}, {Type: openwire.BodyText}, must(openwire.TextBody("plain")), must(openwire.TextBody("\x00\U0001F600")), openwire.BytesBody([]byte{0, 1}),
		must(openwire.MapBody(primitive.Map{"k": primitive.Int(1)})), must(openwire.StreamBody(primitive.Long(1), primitive.String("s"))),
	} {
		sent := &model.Message{Content: body.Content, Header: model.Header{
			ID: model.MessageID{Text: "ID:a:1"}, Destination: model.Destination{Kind: model.Topic, Name: "news"}, ReplyTo: model.Destination{Kind: model.TempTopic, Name: "ID:a:2"},
			CorrelationID: "AMQP_ULONG:7", Type: "t", UserID: "ann", GroupID: "g", GroupSequence: -1, Timestamp: 12, Expiration: now + 5,
			Priority: 7, Persistent: true, Body: model.BodyKind(body.Type), Properties: must(primitive.AppendMapForJava(nil, properties)),
		}}
		head, rest := AppendAMQP(nil, &model.Delivery{Message: sent, Destination: sent.Destination}, now)
		got := ToJMS(arrive(head, rest))
		if p := must(primitive.DecodeMap(got.Properties)); !reflect.DeepEqual(p, properties) {
			t.Errorf("the properties are %v", p)
		}
		if got.Properties = sent.Properties; !reflect.DeepEqual(got.Header, sent.Header) || !bytes.Equal(got.Content, sent.Content) {
			t.Errorf("got %+v, want %+v", got, sent)
		}
		if h := must(amqp.DecodeHeader(leave(sent).Header)); h.TTLMillis != amqp.Some(5) {
			t.Errorf("the header is %+v", h)
		}
	}
}

func TestBodyThatCannotBeReadIsDeliveredAsItIsStored(t *testing.T) {
	for _, m := range []*model.Message{
		{Header: model.Header{Body: model.MapBody}, Content: []byte("junk")},
		{Header: model.Header{Body: model.TextBody, Compressed: true}, Content: []byte("junk")},
		{Header: model.Header{Body: model.TextBody}, Content: append(binary.BigEndian.AppendUint32(nil, 1), 0xe9)},
	} {
		if got := leave(m); !bytes.Equal(got.FirstBody().Bytes(), m.Content) || got.Annotations.Lookup(errorAnnotation).IsNull() {
			t.Errorf("got %q with the annotations %q", got.Body, got.Annotations)
		}
	}
}

func TestMessageThatActiveMQStoredNativelyIsAMQPAgain(t *testing.T) {
	bare := slices.Concat(typed("a/b"), value(symbol("s")))
	m := &model.Message{Header: model.Header{Body: model.BytesBody}, Content: bare}
	m = model.WithProperties(m, primitive.Map{nativeProperty: primitive.Bool(true)})
	if got := leave(m).Rest; !bytes.Equal(got, bare) {
		t.Errorf("got %q", got)
	}
	m.Content = []byte("not AMQP")
	if got := leave(m); string(got.FirstBody().Bytes()) != "not AMQP" {
		t.Errorf("got %q", got.Body)
	}
}

func TestContentTypeOfSTOMPAndMQTTReachesAMQP(t *testing.T) {
	m := model.WithProperties(&model.Message{}, primitive.Map{"content-type": primitive.String("application/json")})
	if p := must(amqp.DecodeProperties(leave(m).Properties)); p.ContentType != "application/json" {
		t.Errorf("the content type is %q", p.ContentType)
	}
}

func TestEmptyMessageClearsARetainedOne(t *testing.T) {
	retain := described(amqp.ApplicationPropertiesSection, compound(text(model.RetainProperty), amqp.AppendBool(nil, true)).EndMap())
	if !model.HasEmptyPayload(arrive(retain, data(""))) || !model.HasEmptyPayload(arrive(retain, value(text("")))) || model.HasEmptyPayload(arrive(retain, data("x"))) {
		t.Error("the broker cannot tell which bodies are empty")
	}
}

// FuzzAMQPMessage holds that any message that is accepted can be read by JMS, and is unchanged for AMQP.
func FuzzAMQPMessage(f *testing.F) {
	f.Add(slices.Concat(amqp.Header{Durable: true}.Append(nil), wished(5), typed("text/plain"), data("a"), data("b")))
	f.Add(slices.Concat(described(amqp.ApplicationPropertiesSection, compound(text("k"), []byte("\x74\x32\x00\x00\x4b")).EndMap()), value(compound(text("k"), long(1)).EndMap())))
	f.Add(slices.Concat(annotated(symbol(deliveryTimeAnnotation), long(9)), (&amqp.Properties{MessageID: long(1), To: "a"}).Append(nil), value(compound(text("\x00"), nil).EndList())))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := FromAMQP(encoded, now, 1<<10)
		if err != nil {
			return
		}
		converted := ToJMS(m)
		_, err = jmsBody(converted).Value(0)
		if err = cmp.Or(err, primitive.Check(m.Properties)); err != nil || len(converted.Content) > max(len(encoded), 1<<10) {
			t.Fatalf("JMS gets %d bytes, %v", len(converted.Content), err)
		}
		if got := leave(m).Rest; !bytes.HasSuffix(encoded, got) || !bytes.Equal(got, must(amqp.SplitHead(encoded)).Rest) {
			t.Fatalf("AMQP gets %q", got)
		}
		leave(converted)
	})
}

// A JMS responder copies the JMSMessageID of the request into the correlation id of its reply.
func TestRequesterGetsItsOwnIDBack(t *testing.T) {
	for _, id := range []amqp.Value{text("order-1"), text("ID:a:1"), text("AMQP_NO_PREFIX:a"), text("ID:AMQP_ULONG:1"), amqp.AppendUlong(nil, 7)} {
		request, err := FromAMQP((&amqp.Properties{MessageID: id}).Append(nil), now, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		if got := idValue(request.ID.String()); !bytes.Equal(got, id) {
			t.Errorf("%q is %s in JMS, and comes back as %q", id, request.ID, got)
		}
	}
}
