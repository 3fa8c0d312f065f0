package amqp

import "bytes"

// Terminus is one end of a link.
type Terminus struct {
	// Kind is Source, Target or Coordinator. A coordinator has only Capabilities.
	Kind    Descriptor
	Address string
	// Durable is 0 for none, 1 for the configuration, and 2 for the unsettled state too.
	Durable        uint32
	ExpiryPolicy   string
	TimeoutSeconds uint32
	Dynamic        bool
	// NodeProperties is a map, or nil.
	NodeProperties Value
	Capabilities   []string

	// These belong to a source.
	DistributionMode string
	Filters          []Filter
	DefaultOutcome   State
	Outcomes         []string
}

// Filter is an entry of a source's set of filters. Its Value is described, and the descriptor tells its kind.
type Filter struct {
	Key   string
	Value Value
}

// terminus returns nil for null. The terminus must be of one of the two kinds.
func (e *Elements) terminus(name string, kind, otherKind Descriptor) *Terminus {
	v := e.Next()
	d, list := v.Described()
	if d != kind && d != otherKind {
		if !v.IsNull() {
			e.wrongType(name, v, "a "+name)
		}
		return nil
	}
	t, f := &Terminus{Kind: d}, fieldsOf(d, list)
	if d != Coordinator {
		t.Address, t.Durable, t.ExpiryPolicy = f.text("address"), f.upTo("durable", 2).N, f.text("expiry-policy")
		t.TimeoutSeconds, t.Dynamic, t.NodeProperties = f.optional("timeout").N, f.flag("dynamic"), f.checkedMap("dynamic-node-properties")
	}
	if d == Source {
		t.DistributionMode, t.Filters = f.text("distribution-mode"), f.filters()
		t.DefaultOutcome, t.Outcomes = f.state("default-outcome"), f.symbols("outcomes")
	}
	t.Capabilities = f.symbols("capabilities")
	e.adopt(f.err)
	return t
}

func (e *Elements) filters() (filters []Filter) {
	set := e.typed("filter", KindMap)
	entries := set.Elements()
	if entries.adopt(Check(set)); entries.Len() > 2*maxNames {
		entries.fail(malformed("the source has more than %d filters", maxNames))
	}
	for entries.Len() > 0 {
		filters = append(filters, Filter{entries.text("filter"), bytes.Clone(entries.Next())})
	}
	e.adopt(entries.err)
	return filters
}

func (t *Terminus) append(dst []byte) []byte {
	if t == nil {
		return AppendNull(dst)
	}
	f := BeginFields(dst, t.Kind)
	if t.Kind != Coordinator {
		f.AddString(t.Address)
		f.addUint(t.Durable)
		f.AddSymbol(t.ExpiryPolicy)
		f.addUint(t.TimeoutSeconds)
		f.AddFlag(t.Dynamic)
		f.AddValue(t.NodeProperties)
	}
	if t.Kind == Source {
		f.AddSymbol(t.DistributionMode)
		f.Add(appendFilters(f.Buf, t.Filters))
		f.Add(t.DefaultOutcome.append(f.Buf))
		f.Add(appendSymbols(f.Buf, t.Outcomes))
	}
	f.Add(appendSymbols(f.Buf, t.Capabilities))
	return f.EndFields()
}

func appendFilters(dst []byte, filters []Filter) []byte {
	if len(filters) == 0 {
		return AppendNull(dst)
	}
	set := BeginCompound(dst)
	for _, filter := range filters {
		set.Add(AppendSymbol(set.Buf, filter.Key))
		set.AddValue(filter.Value)
	}
	return set.EndMap()
}
