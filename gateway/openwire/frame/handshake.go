package frame

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message/jmstype"
)

// MaxVersion is the newest version of the protocol, which ActiveMQ has spoken since 5.14.
const MaxVersion = 12

const (
	magic        = "ActiveMQ"
	maxCacheSize = math.MaxInt16 / 2 // also what a cache has if either side names no size
)

// Format is how frames are written. Its zero value is the format of a WireFormatInfo.
type Format struct {
	Version      int32
	Tight        bool  // booleans are bits, and small longs are short
	NoSize       bool  // a frame does not begin with its size
	StackTraces  bool  // an exception has a stack trace and a cause
	CacheSize    int   // slots for ids and destinations, or zero for no cache
	MaxFrameSize int64 // zero for no limit
}

// WireFormatInfo is the first frame from each side, and says what that side would like. Its Header is not sent.
type WireFormatInfo struct {
	Header
	Format
	// MaxInactivity is the silence after which a side gives the other up. Zero turns heart-beats off.
	MaxInactivity, InitialDelay   time.Duration
	ProviderName, ProviderVersion string
}

// Negotiate returns what both sides use from then on. Each side works it out for itself.
func Negotiate(a, b *WireFormatInfo) (format Format, maxInactivity time.Duration) {
	return Format{
		Version:      min(a.Version, b.Version),
		Tight:        a.Tight && b.Tight,
		NoSize:       a.NoSize && b.NoSize,
		StackTraces:  a.StackTraces && b.StackTraces,
		CacheSize:    min(a.CacheSize, b.CacheSize),
		MaxFrameSize: min(cmp.Or(a.MaxFrameSize, b.MaxFrameSize), cmp.Or(b.MaxFrameSize, a.MaxFrameSize)),
	}, min(a.MaxInactivity, b.MaxInactivity)
}

func (*WireFormatInfo) wireType() Type { return wireFormatInfo }

func (i *WireFormatInfo) layout(c *coder) {
	start := []byte(magic)
	c.raw(&start, len(magic))
	if string(start) != magic {
		c.failf("it does not begin with %q", magic)
	}
	c.int32(&i.Version)
	if !c.reading {
		c.bytes(new(i.options()))
		return
	}
	if i.Version < 1 {
		c.failf("it asks for version %d, but the first is 1", i.Version)
	}
	var options []byte
	c.bytes(&options)
	if err := i.setOptions(options); err != nil {
		c.failf("its options are not a map: %w", err)
	}
}

// The names of the options.
const (
	tightOption           = "TightEncodingEnabled"
	noSizeOption          = "SizePrefixDisabled"
	stackTracesOption     = "StackTraceEnabled"
	noDelayOption         = "TcpNoDelayEnabled"
	cacheOption           = "CacheEnabled"
	cacheSizeOption       = "CacheSize"
	maxFrameSizeOption    = "MaxFrameSize"
	maxInactivityOption   = "MaxInactivityDuration"
	initialDelayOption    = "MaxInactivityDurationInitalDelay" // The wire spells it so.
	providerNameOption    = "ProviderName"
	providerVersionOption = "ProviderVersion"
	optionCount           = 11
)

func (i *WireFormatInfo) options() []byte {
	return jmstype.Writer(nil).Count(optionCount).
		Key(tightOption).Bool(i.Tight).
		Key(noSizeOption).Bool(i.NoSize).
		Key(stackTracesOption).Bool(i.StackTraces).
		Key(noDelayOption).Bool(true).
		Key(cacheOption).Bool(i.CacheSize > 0).
		Key(cacheSizeOption).Int(jmstype.Int, int64(i.CacheSize)).
		Key(maxFrameSizeOption).Int(jmstype.Long, cmp.Or(i.MaxFrameSize, math.MaxInt64)).
		Key(maxInactivityOption).Int(jmstype.Long, i.MaxInactivity.Milliseconds()).
		Key(initialDelayOption).Int(jmstype.Long, i.InitialDelay.Milliseconds()).
		Key(providerNameOption).String(i.ProviderName).
		Key(providerVersionOption).String(i.ProviderVersion)
}

func (i *WireFormatInfo) setOptions(options []byte) error {
	useCache, cacheSize := false, int64(0)
	r := jmstype.ReadMap(options)
	for r.More() {
		name, value := r.Key(), r.Next()
		switch number := max(value.Int(), 0); name {
		case tightOption:
			i.Tight = number != 0
		case noSizeOption:
			i.NoSize = number != 0
		case stackTracesOption:
			i.StackTraces = number != 0
		case cacheOption:
			useCache = number != 0
		case cacheSizeOption:
			cacheSize = min(number, maxCacheSize)
		case maxFrameSizeOption:
			i.MaxFrameSize = number % math.MaxInt64 // the greatest long means no limit
		case maxInactivityOption:
			i.MaxInactivity = milliseconds(number)
		case initialDelayOption:
			i.InitialDelay = milliseconds(number)
		case providerNameOption:
			i.ProviderName = strings.Clone(jmstype.Decode(value.Data))
		case providerVersionOption:
			i.ProviderVersion = strings.Clone(jmstype.Decode(value.Data))
		}
	}
	if useCache {
		i.CacheSize = int(cmp.Or(cacheSize, maxCacheSize))
	}
	return r.Err()
}

func milliseconds(n int64) time.Duration {
	return time.Duration(min(n, math.MaxInt32)) * time.Millisecond
}
