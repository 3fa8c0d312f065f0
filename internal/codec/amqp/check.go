package amqp

// MaxDepth is how deep lists, maps, arrays and descriptors may nest.
const MaxDepth = 100

// spareElements is how many more elements than bytes the input may have. An element of an array can take
// no bytes, so ten bytes could otherwise make a receiver allocate four billion values.
const spareElements = 1024

var errTooDeep = malformed("values nest deeper than the limit of %d", MaxDepth)

// Check returns an error unless b is a run of well-formed values, to any depth. It allocates nothing, and its time is linear in b.
func Check(b []byte) (err error) {
	c := checker{elementsLeft: uint64(len(b)) + spareElements}
	for len(b) > 0 && err == nil {
		b, err = c.value(b, 0)
	}
	return err
}

type checker struct{ elementsLeft uint64 }

func (c *checker) value(b []byte, depth int) (rest []byte, err error) {
	code, b, depth, err := c.constructor(b, depth)
	if err != nil {
		return nil, err
	}
	return c.data(code, b, depth)
}

// constructor passes over any descriptors, each of which adds to the depth, and the format code.
func (c *checker) constructor(b []byte, depth int) (code byte, rest []byte, newDepth int, err error) {
	for err == nil {
		switch {
		case depth > MaxDepth:
			err = errTooDeep
		case len(b) == 0:
			err = errTruncated
		case kinds[b[0]] == kindInvalid:
			err = errFormatCode(b[0])
		case b[0] != codeDescribed:
			return b[0], b[1:], depth, nil
		default:
			depth++
			b, err = c.value(b[1:], depth)
		}
	}
	return 0, nil, 0, err
}

func (c *checker) data(code byte, b []byte, depth int) (rest []byte, err error) {
	n := dataBytes(code, b)
	if n > int64(len(b)) {
		return nil, errTruncated
	}
	if code >= codeList8 {
		err = c.compound(code, b[sizeBytes[code>>4]:n], depth+1)
	}
	return b[n:], err
}

func (c *checker) compound(code byte, b []byte, depth int) error {
	count, b, err := cutCount(code, b)
	switch {
	case err != nil:
		return err
	case count > c.elementsLeft:
		return malformed("a count of %d elements is more than the bytes allow", count)
	case kinds[code] == KindMap && count%2 != 0:
		return malformed("a map has a key without a value")
	}
	c.elementsLeft -= count
	if kinds[code] == KindArray && (count > 0 || len(b) > 0) {
		code, b, depth, err = c.constructor(b, depth)
		for ; count > 0 && err == nil; count-- {
			b, err = c.data(code, b, depth)
		}
	}
	for ; count > 0 && err == nil; count-- {
		b, err = c.value(b, depth)
	}
	if err == nil && len(b) > 0 {
		return malformed("a list, map or array has %d bytes after its last element", len(b))
	}
	return err
}
