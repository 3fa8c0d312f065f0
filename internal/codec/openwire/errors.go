package openwire

import (
	"errors"
	"fmt"
)

var (
	// ErrMalformed marks a frame that cannot be decoded. Fields carry no tags, so
	// nothing after it can be trusted either: close the connection.
	ErrMalformed = errors.New("malformed OpenWire frame")

	// ErrNotOpenWire marks a peer whose first bytes are not an OpenWire offer.
	ErrNotOpenWire = errors.New("the peer does not speak OpenWire")

	// ErrStringTooLong marks a string field that the Format cannot carry.
	ErrStringTooLong = errors.New("a string field is too long")

	// ErrBodyTooLarge marks a compressed body that inflates beyond the caller's limit.
	ErrBodyTooLarge = errors.New("the inflated body is too large")
)

// FrameTooLargeError reports a frame, read or written, that is over the limit.
// Neither figure counts the size prefix.
type FrameTooLargeError struct {
	Size, Limit int64
}

func (e *FrameTooLargeError) Error() string {
	return fmt.Sprintf("a frame of %d bytes exceeds the limit of %d bytes", e.Size, e.Limit)
}

// ForeignError is ErrNotOpenWire with the peer's first bytes, which often tell what it does speak.
type ForeignError struct{ Start string }

func (e *ForeignError) Error() string {
	return fmt.Sprintf("%v: it began with %q", ErrNotOpenWire, e.Start)
}
func (e *ForeignError) Unwrap() error { return ErrNotOpenWire }
