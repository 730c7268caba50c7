package message

import (
	"encoding/binary"
	"errors"

	"github.com/sluicemq/sluice/engine/packed"
)

// The stored form is a fixed part, then the optional parts that the flags announce, then Head and Body.
const (
	atFormat    = 0
	atKind      = 1
	atPriority  = 2
	atFlags     = 3
	atOrigin    = 4
	atNumber    = 12
	atTimestamp = 20
	fixedLen    = 28
)

const (
	isPersistent = 1 << iota
	endsGroup
	hasExpires
	hasReplyTo
	hasGroup
	hasChunks
	hasSchedule
	hasDeath
)

// These flags share the byte of the priority.
const (
	leftSubscription = 1 << (4 + iota)
	hasRecipient
	hasKey
	hasSentTo

	priorityMask = leftSubscription - 1
)

// ErrMalformed reports bytes that Append did not write.
var ErrMalformed = errors.New("malformed message envelope")

// MaxLen bounds what Append adds for a message without Chunks, Recipient, Schedule and Death.
func (m *Message) MaxLen() int {
	return fixedLen + KeyLen + 7*binary.MaxVarintLen64 + len(m.To) + len(m.SentTo) + len(m.ReplyTo) + len(m.Group) + len(m.Head) + len(m.Body)
}

// Append appends the stored form. Body comes last, so a caller may leave it out and append it itself.
func (m *Message) Append(dst []byte) []byte {
	flags := bit(m.Persistent, isPersistent) | bit(m.EndsGroup, endsGroup) | bit(m.Expires != 0, hasExpires) |
		bit(m.ReplyTo != "", hasReplyTo) | bit(m.Group != "", hasGroup) | bit(len(m.Chunks) > 0, hasChunks) |
		bit(m.Schedule != nil, hasSchedule) | bit(m.Death != nil, hasDeath)
	addressing := bit(m.SentTo != "", hasSentTo) | bit(m.Key.IsSet(), hasKey) | bit(m.Recipient != nil, hasRecipient)
	addressing |= bit(m.Death != nil && m.Death.Subscription != nil, leftSubscription)
	w := packed.Writer(append(dst, byte(m.Format), byte(m.Kind), m.Priority|addressing, flags))
	w = w.Fixed(uint64(m.ID.Origin)).Fixed(m.ID.Number).Fixed(uint64(m.Timestamp)).String(string(m.To))
	if addressing != 0 {
		w = m.appendAddressing(w)
	}
	if flags >= hasExpires {
		w = m.appendOptional(w, flags)
	}
	return append(w.Int(m.ContentLength).Bytes(m.Head), m.Body...)
}

func (m *Message) appendAddressing(w packed.Writer) packed.Writer {
	if m.SentTo != "" {
		w = w.String(string(m.SentTo))
	}
	if m.Key.IsSet() {
		w = w.Fixed(binary.LittleEndian.Uint64(m.Key[:8])).Fixed(binary.LittleEndian.Uint64(m.Key[8:]))
	}
	if r := m.Recipient; r != nil {
		w = w.String(r.ClientID).String(r.Name)
	}
	return w
}

func (m *Message) appendOptional(w packed.Writer, flags byte) packed.Writer {
	if flags&hasExpires != 0 {
		w = w.Int(m.Expires)
	}
	if flags&hasReplyTo != 0 {
		w = w.String(string(m.ReplyTo))
	}
	if flags&hasGroup != 0 {
		w = w.String(m.Group)
	}
	if flags&hasChunks != 0 {
		w = w.Uint(uint64(len(m.Chunks)))
		for _, c := range m.Chunks {
			w = w.Uint(c.Pos).Uint(uint64(c.Len))
		}
	}
	if s := m.Schedule; s != nil {
		w = w.Int(s.At).Int(s.Delay).Int(s.Period).Int(s.Repeat).String(s.Cron).
			Uint(uint64(s.Job.Origin)).Uint(s.Job.Number).Int(s.Fired)
	}
	if d := m.Death; d != nil {
		w = w.String(string(d.Origin)).String(d.Reason).Int(d.Time).Int(d.Expires)
		if s := d.Subscription; s != nil {
			w = w.String(s.ClientID).String(s.Name)
		}
	}
	return w
}

// Decode replaces m by the message in data, which m then points into.
func (m *Message) Decode(data []byte) error {
	if len(data) < fixedLen {
		return ErrMalformed
	}
	flags := data[atFlags]
	r := packed.NewReader(data[fixedLen:])
	*m = Message{}
	m.Format, m.Kind, m.Priority = Format(data[atFormat]), Kind(data[atKind]), min(data[atPriority]&priorityMask, MaxPriority)
	m.Persistent, m.EndsGroup = flags&isPersistent != 0, flags&endsGroup != 0
	m.ID = ID{ConnectionID(binary.LittleEndian.Uint64(data[atOrigin:])), binary.LittleEndian.Uint64(data[atNumber:])}
	m.Timestamp = int64(binary.LittleEndian.Uint64(data[atTimestamp:]))
	m.To = Address(r.String())
	if data[atPriority] > priorityMask {
		m.decodeAddressing(&r, data[atPriority])
	}
	if flags >= hasExpires {
		m.decodeOptional(&r, flags)
		if m.Death != nil && data[atPriority]&leftSubscription != 0 {
			m.Death.Subscription = &Recipient{ClientID: r.String(), Name: r.String()}
		}
	}
	m.ContentLength = r.Int()
	m.Head = r.Bytes()
	m.Body = r.Rest()
	if r.Failed() {
		return ErrMalformed
	}
	return nil
}

func (m *Message) decodeAddressing(r *packed.Reader, flags byte) {
	if flags&hasSentTo != 0 {
		m.SentTo = Address(r.String())
	}
	if flags&hasKey != 0 {
		binary.LittleEndian.PutUint64(m.Key[:8], r.Fixed())
		binary.LittleEndian.PutUint64(m.Key[8:], r.Fixed())
	}
	if flags&hasRecipient != 0 {
		m.Recipient = &Recipient{ClientID: r.String(), Name: r.String()}
	}
}

func (m *Message) decodeOptional(r *packed.Reader, flags byte) {
	if flags&hasExpires != 0 {
		m.Expires = r.Int()
	}
	if flags&hasReplyTo != 0 {
		m.ReplyTo = Address(r.String())
	}
	if flags&hasGroup != 0 {
		m.Group = r.String()
	}
	if flags&hasChunks != 0 {
		m.Chunks = make([]Chunk, r.Count())
		for i := range m.Chunks {
			m.Chunks[i] = Chunk{Pos: r.Uint(), Len: uint32(r.Uint())}
		}
	}
	if flags&hasSchedule != 0 {
		m.Schedule = &Schedule{At: r.Int(), Delay: r.Int(), Period: r.Int(), Repeat: r.Int(), Cron: r.String(),
			Job: ID{ConnectionID(r.Uint()), r.Uint()}, Fired: r.Int()}
	}
	if flags&hasDeath != 0 {
		m.Death = &Death{Origin: Address(r.String()), Reason: r.String(), Time: r.Int(), Expires: r.Int()}
	}
}

func bit(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}
