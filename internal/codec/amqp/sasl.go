package amqp

// SASLMechanisms is the server's offer.
type SASLMechanisms struct{ Names []string }

func (m *SASLMechanisms) Decode(f Elements) error {
	m.Names = f.symbols("sasl-server-mechanisms")
	return f.err
}

func (m *SASLMechanisms) Append(dst []byte) []byte {
	f := BeginFields(dst, saslMechanisms)
	f.Add(appendSymbols(f.Buf, m.Names))
	return f.EndFields()
}

// SASLInit is the client's choice of a mechanism, with its first response.
type SASLInit struct{ Mechanism, Response string }

func (i *SASLInit) Decode(f Elements) error {
	i.Mechanism, i.Response = f.requiredText("mechanism"), f.binary("initial-response")
	return f.err
}

func (i *SASLInit) Append(dst []byte) []byte {
	f := BeginFields(dst, saslInit)
	f.Add(AppendSymbol(f.Buf, i.Mechanism))
	f.AddBinary(i.Response)
	return f.EndFields()
}

// SASLChallenge asks the client for a response.
type SASLChallenge struct{ Data string }

func (c *SASLChallenge) Decode(f Elements) error {
	c.Data = f.binary("challenge")
	return f.err
}

func (c *SASLChallenge) Append(dst []byte) []byte { return appendSASLData(dst, saslChallenge, c.Data) }

// SASLResponse answers a challenge.
type SASLResponse struct{ Data string }

func (r *SASLResponse) Decode(f Elements) error {
	r.Data = f.binary("response")
	return f.err
}

func (r *SASLResponse) Append(dst []byte) []byte { return appendSASLData(dst, saslResponse, r.Data) }

func appendSASLData(dst []byte, d Descriptor, data string) []byte {
	f := BeginFields(dst, d)
	f.Add(AppendBinary(f.Buf, data))
	return f.EndFields()
}

// SASLOutcome ends the exchange.
type SASLOutcome struct{ Code SASLCode }

// SASLCode says whether the client has logged in.
type SASLCode uint8

// The codes that KeelMQ sends.
const (
	SASLOK SASLCode = 0
	// SASLAuth refuses the credentials, and SASLTemporary says that they could not be checked now.
	SASLAuth      SASLCode = 1
	SASLTemporary SASLCode = 4
)

func (o *SASLOutcome) Decode(f Elements) error {
	o.Code = SASLCode(f.upTo("code", uint32(SASLTemporary)).N)
	return f.err
}

func (o *SASLOutcome) Append(dst []byte) []byte {
	f := BeginFields(dst, saslOutcome)
	f.Add(AppendUbyte(f.Buf, uint8(o.Code)))
	return f.EndFields()
}
