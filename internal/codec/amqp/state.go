package amqp

// State is the state of a delivery. The zero value is none.
type State struct {
	// Outcome is NoDescriptor, Received, Accepted, Rejected, Released, Modified or Declared.
	Outcome Descriptor
	// TxID is the new transaction if Outcome is Declared. Otherwise it is set if the outcome is part of a transaction.
	TxID string
	// Error may be set if Outcome is Rejected, and the two flags if it is Modified.
	Error                             *Error
	DeliveryFailed, UndeliverableHere bool
	// Annotations is the encoded map that a Modified may have, or empty. It is a string so that states can be compared.
	Annotations string
}

func (e *Elements) state(name string) (s State) {
	v := e.Next()
	if v.IsNull() {
		return s
	}
	d, list := v.Described()
	if d == transactionalState {
		f := fieldsOf(d, list)
		if s.TxID = f.binary("txn-id"); s.TxID == "" {
			f.missing("txn-id")
		}
		v = f.Next()
		if e.adopt(f.err); v.IsNull() {
			return s
		}
		d, list = v.Described()
	}
	f := fieldsOf(d, list)
	switch s.Outcome = d; d {
	case Received, Accepted, Released:
	case Rejected:
		s.Error = f.errorField()
	case Modified:
		s.DeliveryFailed, s.UndeliverableHere = f.flag("delivery-failed"), f.flag("undeliverable-here")
		if annotations := f.typed("message-annotations", KindMap); !annotations.IsNull() {
			s.Annotations = string(annotations)
			f.adopt(Check(annotations))
		}
	case Declared:
		s.TxID = f.binary("txn-id")
	default:
		e.wrongType(name, v, "a delivery state")
	}
	e.adopt(f.err)
	return s
}

func (s *State) append(dst []byte) []byte {
	if s.TxID == "" || s.Outcome == Declared {
		return s.appendOutcome(dst)
	}
	f := BeginFields(dst, transactionalState)
	f.AddBinary(s.TxID)
	f.Add(s.appendOutcome(f.Buf))
	return f.EndFields()
}

func (s *State) appendOutcome(dst []byte) []byte {
	switch s.Outcome {
	case NoDescriptor:
		return AppendNull(dst)
	case Rejected:
		return s.Error.appendIn(dst, Rejected)
	case Modified:
		f := BeginFields(dst, Modified)
		f.AddFlag(s.DeliveryFailed)
		f.AddFlag(s.UndeliverableHere)
		f.AddValue(Value(s.Annotations))
		return f.EndFields()
	case Declared:
		f := BeginFields(dst, Declared)
		f.AddBinary(s.TxID)
		return f.EndFields()
	default:
		return append(AppendDescriptor(dst, s.Outcome), codeList0)
	}
}

// Control is a message to a transaction's coordinator.
type Control struct {
	// Kind is Declare or Discharge.
	Kind Descriptor
	// Global is set if a Declare asks for a distributed transaction.
	Global bool
	// TxID and Fail belong to a Discharge.
	TxID string
	Fail bool
}

// DecodeControl reads the body of a message to a coordinator.
func DecodeControl(m *Message) (c Control, err error) {
	d, list := m.FirstBody().Described()
	f := fieldsOf(d, list)
	switch c.Kind = d; {
	case m.BodyKind == ValueSection && d == Declare:
		c.Global = !f.Next().IsNull()
	case m.BodyKind == ValueSection && d == Discharge:
		c.TxID, c.Fail = f.binary("txn-id"), f.flag("fail")
	default:
		return c, malformed("a message to the coordinator must hold a declare or a discharge")
	}
	return c, f.err
}

// Append appends the whole message.
func (c Control) Append(dst []byte) []byte {
	f := BeginFields(AppendDescriptor(dst, ValueSection), c.Kind)
	if c.Kind == Discharge {
		f.AddBinary(c.TxID)
		f.AddFlag(c.Fail)
	}
	return f.EndFields()
}
