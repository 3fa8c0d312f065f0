package openwire

// flatID is the codec's internal form of a destination, and of every id except MessageID. The caches hold only
// flatIDs. So a cache hit allocates nothing, and a cached value cannot keep a frame in memory or refer to other
// cached values.
type flatID struct {
	value   int64 // or an XA format
	session int64
	name    string // of a destination, connection or broker, or an XA global id
	branch  string
	typ     Type // TypeNull only in the zero flatID
}

// flattener is an Object that has a flatID.
type flattener interface{ flat() flatID }

// flatten builds a flatID, which is null if all its parts are zero.
func flatten(t Type, name string, session, value int64) flatID {
	if name == "" && session == 0 && value == 0 {
		return flatID{}
	}
	return flatID{typ: t, name: name, session: session, value: value}
}

func (f *flatID) textBytes() int { return len(f.name) + len(f.branch) }

func (f *flatID) object() Object {
	switch f.typ {
	case TypeQueue, TypeTopic, TypeTempQueue, TypeTempTopic:
		return f.destination()
	case TypeLocalTransactionID, TypeXATransactionID:
		return f.transactionID()
	case TypeConnectionID:
		return ConnectionID(f.name)
	case TypeBrokerID:
		return BrokerID(f.name)
	case TypeSessionID:
		return SessionID{ConnectionID(f.name), f.value}
	case TypeProducerID:
		return f.producerID()
	case TypeConsumerID:
		return f.consumerID()
	default:
		return nil
	}
}

func (f *flatID) fields(c *codec) {
	switch f.typ {
	case TypeQueue, TypeTopic, TypeTempQueue, TypeTempTopic:
		c.repeated(&f.name, &c.lastDestination)
	case TypeLocalTransactionID:
		c.int64(&f.value)
		c.connectionID((*ConnectionID)(&f.name), cached)
	case TypeXATransactionID:
		format := int32(f.value)
		c.int32(&format)
		f.value = int64(format)
		c.opaque(&f.name)
		c.opaque(&f.branch)
	case TypeConnectionID, TypeBrokerID:
		c.repeated(&f.name, &c.lastConnection)
	case TypeSessionID:
		c.repeated(&f.name, &c.lastConnection)
		c.int64(&f.value)
	case TypeConsumerID:
		c.repeated(&f.name, &c.lastConsumer)
		c.int64(&f.session)
		c.int64(&f.value)
	case TypeProducerID:
		c.repeated(&f.name, &c.lastConnection)
		c.int64(&f.value)
		c.int64(&f.session)
	case TypeMessageID:
		c.failf("a cached field holds a %v", f.typ)
	}
}

// placement says whether a field goes through the cache when there is one.
type placement bool

const (
	nested placement = false
	cached placement = true
)

// id visits a field that holds a flatID, and reports whether it has read one into f. It stores nothing for null,
// because a decoded command starts out zero.
func (c *codec) id(f *flatID, how placement, allowed typeRange) bool {
	switch {
	case how == nested || c.CacheSize == 0:
		c.nestedID(f, allowed)
	case c.decoding:
		c.readCached(f, allowed)
	default:
		c.writeCached(f, allowed)
	}
	return c.decoding && f.typ != TypeNull
}

func (c *codec) nestedID(f *flatID, allowed typeRange) {
	if f.typ = c.open(f.typ, allowed); f.typ != TypeNull {
		f.fields(c)
	}
}

// cachedObject visits a cached field that may hold any id or destination.
func (c *codec) cachedObject(o *Object) {
	var f flatID
	if id, ok := (*o).(flattener); ok {
		f = id.flat()
	} else if *o != nil {
		c.failf("a cached field holds a %v", (*o).Type())
	}
	if c.id(&f, cached, anyID) {
		*o = f.object()
	}
}
