package openwire

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// MaxVersion is the newest wire version.
const MaxVersion = 12

const (
	magic = "ActiveMQ"

	// unstatedCacheSize is the number of slots when the lower CacheSize is 0.
	unstatedCacheSize = math.MaxInt16 / 2
)

// Format is how the frames of a connection are laid out.
type Format struct {
	Version       int32
	Tight         bool
	CacheSize     int // slots in each direction; 0 turns the cache off
	StackTrace    bool
	NoSizePrefix  bool
	MaxFrameBytes int64 // 0 for no limit
}

// openingFormat is the format of each side's first frame.
var openingFormat = Format{Version: 1}

// Offer is what one side proposes in its first frame.
type Offer struct {
	Version       int32
	Tight         bool
	Cache         bool
	CacheSize     int32
	StackTrace    bool
	NoSizePrefix  bool
	TCPNoDelay    bool
	MaxInactivity time.Duration // 0 turns keep-alives and timeouts off on both sides
	InitialDelay  time.Duration // before inactivity is first checked
	MaxFrameBytes int64         // 0 for no limit

	// For information only.
	Host, ProviderName, ProviderVersion, PlatformDetails string
}

// Terms is what both sides conclude from the two offers.
type Terms struct {
	Format
	TCPNoDelay    bool
	MaxInactivity time.Duration
	InitialDelay  time.Duration
}

// DefaultOffer returns the options that a stock ActiveMQ broker offers.
func DefaultOffer() Offer {
	return Offer{
		Version:       MaxVersion,
		Tight:         true,
		Cache:         true,
		CacheSize:     1024,
		StackTrace:    true,
		TCPNoDelay:    true,
		MaxInactivity: 30 * time.Second,
		InitialDelay:  10 * time.Second,
		MaxFrameBytes: 100 << 20,
	}
}

// Negotiate combines the two offers of a connection.
func Negotiate(local, peer Offer) (Terms, error) {
	terms := Terms{
		Format: Format{
			Version:       min(local.Version, peer.Version),
			Tight:         local.Tight && peer.Tight,
			StackTrace:    local.StackTrace && peer.StackTrace,
			NoSizePrefix:  local.NoSizePrefix && peer.NoSizePrefix,
			MaxFrameBytes: max(local.MaxFrameBytes, peer.MaxFrameBytes, 0),
		},
		TCPNoDelay:    local.TCPNoDelay && peer.TCPNoDelay,
		MaxInactivity: max(min(local.MaxInactivity, peer.MaxInactivity), 0),
		InitialDelay:  max(min(local.InitialDelay, peer.InitialDelay), 0),
	}
	if terms.Version < 1 || terms.Version > MaxVersion {
		return Terms{}, fmt.Errorf("wire version %d is not supported: use 1 to %d", terms.Version, MaxVersion)
	}
	if lower := min(local.MaxFrameBytes, peer.MaxFrameBytes); lower > 0 {
		terms.MaxFrameBytes = lower
	}
	if local.Cache && peer.Cache {
		switch size := min(local.CacheSize, peer.CacheSize); {
		case size < 0:
			return Terms{}, fmt.Errorf("the offered cache size %d is negative", size)
		case size == 0:
			terms.CacheSize = unstatedCacheSize
		default:
			terms.CacheSize = int(size)
		}
	}
	return terms, nil
}

// AppendOffer appends the opening frame for o to dst.
func AppendOffer(dst []byte, o Offer) ([]byte, error) {
	info, err := o.Info()
	if err != nil {
		return dst, err
	}
	return NewEncoder(openingFormat).Append(dst, info)
}

// ReadOffer reads the peer's opening frame. It returns ErrNotOpenWire as soon as the
// bytes that have arrived rule one out.
func (d *Decoder) ReadOffer() (Offer, error) {
	const signature = string(rune(TypeWireFormatInfo)) + magic
	for want := 1; want <= sizePrefixBytes+len(signature); want++ {
		if err := d.in.fill(want); err != nil {
			if want > 1 {
				err = withinFrame(err)
			}
			return Offer{}, err
		}
		// An offer is far smaller than 16 MiB, so the first byte of its length is 0. Other protocols start with
		// another byte.
		got := d.in.buffered()
		if got[0] != 0 || !strings.HasPrefix(signature, string(got[min(sizePrefixBytes, want):want])) {
			d.err = &ForeignError{Start: string(got[:min(len(got), 8)])}
			return Offer{}, d.err
		}
	}
	cmd, err := d.Decode()
	if err != nil {
		return Offer{}, err
	}
	return parseOffer(cmd.(*WireFormatInfo)) // the signature holds the type
}

// WireFormatInfo is an Offer as it is sent. Its Header is not sent.
type WireFormatInfo struct {
	Header
	Magic      [8]byte
	Version    int32
	Properties []byte // an encoded primitive.Map
}

func (*WireFormatInfo) Type() Type { return TypeWireFormatInfo }

func (m *WireFormatInfo) fields(c *codec) {
	for i := range m.Magic {
		oneByte(c, &m.Magic[i])
	}
	c.int32(&m.Version)
	c.bytes(&m.Properties)
}

// option ties a key of WireFormatInfo to a field of an Offer.
type option struct {
	key   string
	value primitive.Value // the field now, as the one kind that Java accepts
	set   func(primitive.Value)
}

func (o *Offer) options() []option {
	flag := func(key string, p *bool) option {
		return option{key, primitive.Bool(*p), func(v primitive.Value) { *p = v.Bool() }}
	}
	text := func(key string, p *string) option {
		return option{key, primitive.String(*p), func(v primitive.Value) { *p = v.Text() }}
	}
	millis := func(key string, p *time.Duration) option {
		return option{key, primitive.Long(p.Milliseconds()), func(v primitive.Value) {
			*p = time.Duration(min(max(v.Int64(), 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
		}}
	}
	return []option{
		flag("TightEncodingEnabled", &o.Tight),
		flag("CacheEnabled", &o.Cache),
		{"CacheSize", primitive.Int(o.CacheSize), func(v primitive.Value) { o.CacheSize = int32(v.Int64()) }},
		flag("StackTraceEnabled", &o.StackTrace),
		flag("SizePrefixDisabled", &o.NoSizePrefix),
		flag("TcpNoDelayEnabled", &o.TCPNoDelay),
		millis("MaxInactivityDuration", &o.MaxInactivity),
		millis("MaxInactivityDurationInitalDelay", &o.InitialDelay), // Java's spelling
		{"MaxFrameSize", primitive.Long(o.MaxFrameBytes), func(v primitive.Value) { o.MaxFrameBytes = v.Int64() }},
		text("Host", &o.Host),
		text("ProviderName", &o.ProviderName),
		text("ProviderVersion", &o.ProviderVersion),
		text("PlatformDetails", &o.PlatformDetails),
	}
}

// Info returns the command that carries o.
func (o Offer) Info() (*WireFormatInfo, error) {
	if o.Cache && o.CacheSize != 0 && o.CacheSize < freeSlots {
		return nil, fmt.Errorf("a cache size of %d would hang a Java peer: use at least %d", o.CacheSize, freeSlots)
	}
	if o.MaxFrameBytes <= 0 {
		o.MaxFrameBytes = math.MaxInt64 // how Java says it has no limit
	}
	values := primitive.Map{}
	for _, opt := range o.options() {
		if opt.value.Kind() != primitive.KindString {
			values[opt.key] = opt.value
		} else if text := opt.value.Text(); text != "" {
			// Newer Java peers refuse more than 512 bytes, and encoding can double the length.
			values[opt.key] = primitive.String(clipText(text, 256))
		}
	}
	properties, err := primitive.AppendMap(nil, values)
	if err != nil {
		return nil, err
	}
	return &WireFormatInfo{Magic: [8]byte([]byte(magic)), Version: o.Version, Properties: properties}, nil
}

// parseOffer reads the options in info. It ignores unknown keys.
func parseOffer(info *WireFormatInfo) (Offer, error) {
	if string(info.Magic[:]) != magic {
		return Offer{}, fmt.Errorf("%w: its magic is %q", ErrNotOpenWire, info.Magic[:])
	}
	o := Offer{Version: info.Version}
	for _, opt := range o.options() {
		v, err := primitive.Lookup(info.Properties, opt.key)
		if err != nil {
			return Offer{}, fmt.Errorf("%w (%v): %w", ErrMalformed, TypeWireFormatInfo, err)
		}
		if v.Kind() != primitive.KindNull && v.Kind() != opt.value.Kind() {
			return Offer{}, fmt.Errorf("%w (%v): %s has type %v, not %v",
				ErrMalformed, TypeWireFormatInfo, opt.key, v.Kind(), opt.value.Kind())
		}
		opt.set(v)
	}
	return o, nil
}
