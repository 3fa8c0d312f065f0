package openwire

import (
	"math"
	"unsafe"
)

// known reports whether the wire version has type t, and fails if not.
func (c *codec) known(t Type) bool {
	if since := types[t].since; since == 0 {
		c.failf("%v is unknown", t)
	} else if since > c.Version {
		c.failf("%v needs wire version %d, and this connection uses %d", t, since, c.Version)
	}
	return c.err == nil
}

// expect reports whether t is an allowed type, and fails if not.
func (c *codec) expect(t Type, allowed typeRange) bool {
	if !allowed.has(t) {
		c.failf("a field holds %v, which does not belong there", t)
	}
	return c.err == nil
}

// open visits what precedes the fields of a nested value: whether it is there, and its
// type, which is t when writing. It returns that type, or TypeNull if no fields follow.
func (c *codec) open(t Type, allowed typeRange) Type {
	if !c.present(t != TypeNull) {
		return TypeNull
	}
	if oneByte(c, &t); !c.known(t) || !c.expect(t, allowed) {
		return TypeNull
	}
	if c.Tight && (t.isMessage() || t == TypeWireFormatInfo) && c.present(false) {
		c.failf("a nested %v is sent as a frame of its own, which is not supported", t)
		return TypeNull
	}
	return t
}

// enter goes one level down, or fails. If it succeeds, the caller must call leave.
func (c *codec) enter() bool {
	if c.depth >= MaxDepth {
		c.failf("values nest deeper than the limit of %d", MaxDepth)
	}
	if c.err != nil {
		return false
	}
	c.depth++
	return true
}

func (c *codec) leave() { c.depth-- }

// command visits the fields of a command of type t and returns it. When reading, it
// ignores cmd and makes a new one. It returns nil if it cannot start.
func (c *codec) command(cmd Command, t Type) Command {
	if !c.enter() {
		return nil
	}
	defer c.leave()
	if c.decoding {
		if !c.charge(types[t].structBytes) {
			return nil
		}
		cmd = newCommand(t)
	}
	switch {
	case !c.general && c.decoding && c.readStraight(cmd):
	case !c.general && !c.decoding && c.writeStraight(cmd):
	default:
		cmd.fields(c)
	}
	return cmd
}

// commandPointer is a Command that can be compared with nil.
type commandPointer interface {
	comparable
	Command
}

// child visits a field that holds a command of type t, or nil.
func child[P commandPointer](c *codec, p *P, t Type) { childIn(c, p, only(t)) }

func (c *codec) message(m **Message) { childIn(c, m, anyMessage) }

func childIn[P commandPointer](c *codec, p *P, allowed typeRange) {
	var null P
	t := TypeNull
	if *p != null {
		t = (*p).Type()
	}
	if t = c.open(t, allowed); t == TypeNull {
		return
	}
	if cmd := c.command(*p, t); c.decoding {
		*p, _ = cmd.(P)
	}
}

// object visits a field that may hold anything.
func (c *codec) object(o *Object) {
	var f flatID
	t := TypeNull
	if id, ok := (*o).(flattener); ok {
		f = id.flat()
		t = f.typ
	} else if *o != nil {
		t = (*o).Type()
	}
	switch t = c.open(t, anyType); {
	case t == TypeNull:
	case t.isFlat():
		f.typ = t
		if f.fields(c); c.decoding && c.charge(int(unsafe.Sizeof(f))) {
			*o = f.object()
		}
	case t == TypeMessageID:
		id, ok := (*o).(MessageID)
		if !ok && !c.decoding {
			c.failf("a field holds a %T, not a MessageID by value", *o)
		}
		if id.fields(c); c.decoding && c.charge(int(unsafe.Sizeof(id))) {
			*o = id
		}
	default:
		cmd, _ := (*o).(Command)
		if cmd = c.command(cmd, t); c.decoding {
			*o = cmd
		}
	}
}

// array visits an array, which is null if the slice is nil.
func array[T any](c *codec, s *[]T, element func(*codec, *T)) {
	if !c.present(*s != nil) {
		return
	}
	if c.decoding {
		*s = []T{}
	}
	elements(c, s, element)
}

// elements visits a count and that many elements. When reading, it grows the slice one element at a time, because
// the peer's count cannot be trusted.
func elements[T any](c *codec, s *[]T, element func(*codec, *T)) {
	count := len(*s)
	if c.decoding {
		count = int(c.read16())
	} else {
		c.write16(uint16(count))
	}
	if count > math.MaxInt16 {
		c.failf("an array of %d elements exceeds the limit of %d", count, math.MaxInt16)
	}
	for i := 0; i < count && c.err == nil; i++ {
		if c.decoding {
			var zero T
			c.charge(int(unsafe.Sizeof(zero)))
			*s = append(*s, zero)
		}
		element(c, &(*s)[i])
	}
}
