// Package openwire encodes and decodes ActiveMQ's OpenWire protocol, versions 1 to 12.
//
// Each side opens with an [Offer] ([AppendOffer], [Decoder.ReadOffer]). [Negotiate]
// gives the [Format] of all later frames, for [NewEncoder] and [Decoder.SetFormat].
//
//	int32  size    bytes that follow, unless Format.NoSizePrefix
//	uint8  type
//	       flags   tight encoding only: a length, then every boolean of the frame as a bit
//	       fields  untagged, in the order of the type's fields method
//
// Commands are pointers to structs. Ids and destinations are comparable values.
// Java's null is the zero value: a nil slice or pointer, a zero id, an empty string.
// A decoded command remembers which of its strings were empty and not null, and
// encodes them so again.
package openwire
