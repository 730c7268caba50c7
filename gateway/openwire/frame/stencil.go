package frame

import "encoding/binary"

// The places in a dispatch where a Stencil has a blank. The first six are longs, written at their full width.
const (
	atSequence = iota
	atBrokerSequence
	atExpiration
	atTimestamp
	atBrokerInTime
	atBrokerOutTime
	atContent
	atProperties
	blanks
)

// Stencil is an encoded MessageDispatch with blanks for what differs between one producer's messages. Filling those in
// costs a small part of encoding a frame.
type Stencil struct {
	frame         []byte
	at            [blanks]int
	hasProperties bool
	cacheChanges  uint64 // as they were before it was cut
}

// Blanks is what goes into a Stencil.
type Blanks struct {
	Sequence, BrokerSequence, Expiration, Timestamp, BrokerInTime, BrokerOutTime int64
	Content, Properties                                                          []byte
}

// Cut makes a stencil of a dispatch, whose message must have no Data. It leaves that message without its content and
// properties. The stencil may fill the peer's cache, so Fill must follow at once.
func (e *Encoder) Cut(s *Stencil, d *MessageDispatch) {
	m := d.Message
	s.hasProperties, s.cacheChanges = len(m.Properties) > 0, e.cache.changes
	m.Content, m.Omitted, m.Properties = []byte{}, 0, nil
	if s.hasProperties {
		m.Properties = []byte{}
	}
	var shift int
	s.frame, shift = e.encode(s.frame[:0], d, &s.at)
	for i, at := range s.at {
		if at > 0 {
			s.at[i] += shift
		}
	}
}

// Fits reports whether a stencil can be used again. It cannot once the cache has changed, to whose slots it refers.
func (e *Encoder) Fits(s *Stencil, b *Blanks) bool {
	return s.cacheChanges == e.cache.changes && s.hasProperties == (len(b.Properties) > 0)
}

// Fill appends the frame that a stencil and its blanks make.
func (e *Encoder) Fill(dst []byte, s *Stencil, b *Blanks) []byte {
	frame, content, properties := s.frame, s.at[atContent], s.at[atProperties]
	for i, value := range [...]int64{b.Sequence, b.BrokerSequence, b.Expiration, b.Timestamp, b.BrokerInTime, b.BrokerOutTime} {
		if end := s.at[i]; end > 0 { // The first versions lack the broker's times.
			binary.BigEndian.PutUint64(frame[end-8:], uint64(value))
		}
	}
	binary.BigEndian.PutUint32(frame[content-4:], uint32(len(b.Content)))
	if !e.NoSize {
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4+len(b.Content)+len(b.Properties)))
	}
	if !s.hasProperties {
		return append(append(append(dst, frame[:content]...), b.Content...), frame[content:]...)
	}
	binary.BigEndian.PutUint32(frame[properties-4:], uint32(len(b.Properties)))
	dst = append(append(dst, frame[:content]...), b.Content...)
	return append(append(append(dst, frame[content:properties]...), b.Properties...), frame[properties:]...)
}

// blank is int64 for a field that a stencil leaves blank.
func (c *coder) blank(field *int64, place int) {
	if c.blanks == nil {
		c.int64(field)
		return
	}
	c.int64(new(int64(-1))) // No other value is sure to take the full width.
	c.mark(place)
}

// mark notes that a blank ends here, if a stencil is being cut.
func (c *coder) mark(place int) {
	if c.blanks != nil {
		c.blanks[place] = len(c.buffer)
	}
}
