// Package record is a message as JSON: the one shape that the commands and the HTTP API write and read.
//
// A record has all that a consumer can see of a message, whichever protocol produced it, and is meant to be edited.
// So headers and body are plain text, and their types are listed beside them. Record.Message trusts nothing: what it
// returns is well formed, because it has been built anew.
package record

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
)

// Record is one message. docs/export.md explains the fields.
type Record struct {
	ID          string            `json:"id"`
	Destination message.Address   `json:"destination,omitzero"`
	SentTo      message.Address   `json:"sent_to,omitzero"`
	Timestamp   int64             `json:"timestamp"`
	Expires     int64             `json:"expires"`
	Priority    uint8             `json:"priority"`
	Persistent  bool              `json:"persistent"`
	User        string            `json:"user,omitzero"`
	Headers     map[string]string `json:"headers"`
	Types       map[string]string `json:"types,omitempty"`

	Kind      Kind              `json:"kind"`
	Body      string            `json:"body"`
	Base64    bool              `json:"base64"`
	BodyTypes map[string]string `json:"body_types,omitempty"`

	Origin             message.Address `json:"origin,omitzero"`
	Reason             string          `json:"reason,omitzero"`
	Died               int64           `json:"died,omitzero"`
	OriginalExpires    int64           `json:"original_expires,omitzero"`
	OriginSubscription string          `json:"origin_subscription,omitzero"`
	OriginClientID     string          `json:"origin_client_id,omitzero"`

	Protocol string   `json:"protocol"`
	AMQP     AMQP     `json:"amqp,omitzero"`
	OpenWire OpenWire `json:"openwire,omitzero"`

	// Redelivered is written by a consumer, and means nothing when it is read.
	Redelivered bool `json:"redelivered,omitzero"`
	// These are read but never written. TTL stands for Expires, and ReplyTo for the header reply-to.
	Delay   int64           `json:"delay,omitzero"`
	TTL     int64           `json:"ttl,omitzero"`
	ReplyTo message.Address `json:"reply_to,omitzero"`
}

// Browsed is a message as browsing shows it. It is also what is read, so that a browsed message can be sent again.
type Browsed struct {
	Record
	Place      string `json:"place"`
	Deliveries uint32 `json:"deliveries"`
	InFlight   bool   `json:"in_flight"`
	Size       int64  `json:"size"`
	Truncated  bool   `json:"truncated"`
}

// Blank has the values of the fields that a record leaves out. JSON is decoded into it.
func Blank() Browsed {
	return Browsed{Record: Record{Priority: message.DefaultPriority, Persistent: true}}
}

// Kind says what a body holds.
type Kind string

// The kinds of body.
const (
	Text   Kind = "text"
	Bytes  Kind = "bytes"
	Object Kind = "object" // It is a serialized Java object.
	None   Kind = "none"
	// The body of these three is JSON. A Value is a single one, which only AMQP has.
	Map   Kind = "map"
	List  Kind = "list"
	Value Kind = "value"
	// TextMap is a map in jms-map-json or jms-map-xml, as a STOMP producer wrote it.
	TextMap Kind = "stomp-map"
	// Stored is the bytes that the protocol sent, for a body that is malformed or too large to decode.
	Stored Kind = "stored"
)

// protocol is the part of a record's conversions that depends on a message's format. Head and body are converted apart,
// since a long body passes the broker in pieces.
type protocol interface {
	// readHead fills in what is particular to the protocol, and the headers that are properties.
	readHead(r *Record, m *message.Message)
	readBody(r *Record, m *message.Message, limit int64) body
	// writeBody comes first, and leaves in m's Head what writeHead needs to know of the body.
	writeBody(m *message.Message, r *Record, b body) error
	writeHead(m *message.Message, r *Record, h *headers) error
}

var (
	protocols     = [...]protocol{message.Lines: stompProtocol{}, message.AMQP: amqpProtocol{}, message.OpenWire: openWireProtocol{}}
	protocolNames = [...]string{message.Lines: "stomp", message.AMQP: "amqp", message.OpenWire: "openwire"}
)

// body is a message's content: a value if it has a type, and otherwise data.
type body struct {
	kind  Kind
	data  []byte
	value value
}

// Delivered is the envelope of a message as it has come from a destination, which a copy does not have as its To.
func Delivered(m *message.Message, from message.Address) message.Message {
	shown := *m
	shown.Key, shown.Recipient = message.Key{}, nil // They were about its sending.
	if m.To != from {
		shown.To, shown.SentTo = from, m.To
	}
	return shown
}

// Of makes the record of a message that has no Chunks. The record points into it.
func Of(m *message.Message) Record {
	r := headOf(m)
	data := r.readBody(m, math.MaxInt32)
	r.setBody(data, utf8.Valid(data))
	return r
}

// BodyOf is the body of a message that has no Chunks, as its record has it. A compressed one is inflated to at most limit.
func BodyOf(m *message.Message, limit int64) []byte { return new(Record).readBody(m, limit) }

// Preview is Of with at most so many bytes of the body. Of a message in chunks, start is the first one.
func Preview(m *message.Message, start []byte, most int) Browsed {
	b := Browsed{Record: headOf(m)}
	var data []byte
	if len(m.Chunks) == 0 {
		data = b.readBody(m, message.ChunkSize)
		b.Size = int64(len(data))
	} else {
		data, b.Size = b.readStart(m, start)
	}
	data = data[:min(len(data), most)]
	b.Truncated = int64(len(data)) < b.Size
	text := data
	if b.Truncated {
		b.BodyTypes = nil
		for cut := 1; cut < utf8.UTFMax && len(text) > 1 && !utf8.Valid(text); cut++ { // The cut may be inside a character.
			text = text[:len(text)-1]
		}
	}
	if utf8.Valid(text) {
		b.setBody(text, true)
	} else {
		b.setBody(data, false)
	}
	return b
}

// readStart returns the start of a long body without its protocol's framing, and its whole length.
func (r *Record) readStart(m *message.Message, start []byte) ([]byte, int64) {
	var c message.Content
	r.Kind = Stored
	switch {
	case m.Kind == message.Text && !m.Streams(): // The start of a text can be read without the rest.
		r.Kind = Text
		first := *m
		first.Body, first.Chunks = start, nil
		c.Open(&first, message.ChunkSize)
		return c.Next(start), m.BodyLen()
	case m.Kind == message.Text:
		r.Kind = Text
	case m.Streams():
		r.Kind = Bytes
	}
	c.Open(m, message.ChunkSize)
	return c.Next(start), c.Len
}

func headOf(m *message.Message) Record {
	r := Record{
		ID: m.Property("JMSMessageID").String(), Destination: m.To, SentTo: m.SentTo, Timestamp: m.Timestamp, Expires: m.Expires,
		Priority: m.Priority, Persistent: m.Persistent, User: m.User().String(), Headers: map[string]string{}, Protocol: protocolNames[m.Format],
	}
	if d := deathOf(m); d != nil {
		r.Origin, r.Reason, r.Died, r.OriginalExpires = d.Origin, d.Reason, d.Time, d.Expires
		if s := d.Subscription; s != nil {
			r.OriginSubscription, r.OriginClientID = s.Name, s.ClientID
		}
	}
	r.addFields(m)
	protocols[m.Format].readHead(&r, m)
	return r
}

// deathOf also knows a dead letter that a bridge has brought from another broker, unless that is back at its origin.
func deathOf(m *message.Message) *message.Death {
	if m.Death != nil || !m.ClaimsDeath() {
		return m.Death
	}
	origin := m.Origin()
	if origin == "" || origin == m.To {
		return nil
	}
	died, _ := m.Property(message.DeathTime).Whole(0)
	expires, _ := m.Property(message.OriginalExpiration).Whole(0)
	return &message.Death{Origin: origin, Reason: m.Property(message.DeathCause).String(), Time: died, Expires: expires}
}

// readBody sets the kind and the types, and returns the body's bytes. A compressed one is inflated to at most limit.
func (r *Record) readBody(m *message.Message, limit int64) []byte {
	b := protocols[m.Format].readBody(r, m, limit)
	r.Kind = b.kind
	switch {
	case b.value.typ == "":
		return b.data
	case b.kind == Text:
		put(&r.BodyTypes, "", b.value.exact)
		return []byte(b.value.text)
	}
	return b.value.appendJSON(nil, "", &r.BodyTypes)
}

func (r *Record) setBody(data []byte, isText bool) {
	r.Base64 = !isText
	if isText {
		r.Body = string(data)
	} else {
		r.Body = base64.StdEncoding.EncodeToString(data)
	}
}

// maxTTL keeps an expiry from overflowing.
const maxTTL = 1 << 50

// Message builds the message that a record describes, at the time now. Its To is the record's destination, if it has
// one, and its ID is zero unless the record's is one that Sluice has given.
func (b *Browsed) Message(now int64) (*message.Message, error) {
	if b.Truncated {
		return nil, errors.New("its body is truncated, as browse shows it: use `sluice export` to get all of it")
	}
	r := &b.Record
	m, err := r.envelope(now)
	if err != nil {
		return nil, err
	}
	h, err := r.parseHeaders(m)
	if err != nil {
		return nil, err
	}
	// A message that has an id has been stored before, and its producer's key has done its work.
	if key, found := r.Headers[message.DuplicateKey]; found && r.ID == "" {
		_ = m.Obey(message.DirectiveOf(message.DuplicateKey), message.HeaderScalar(key)) // Any text is a key.
	}
	content, err := r.parseBody()
	if err != nil {
		return nil, err
	}
	m.Format, err = r.format(m, &h, content.kind)
	if err != nil {
		return nil, err
	}
	if err := protocols[m.Format].writeBody(m, r, content); err != nil {
		return nil, err
	}
	return m, protocols[m.Format].writeHead(m, r, &h)
}

func (r *Record) envelope(now int64) (*message.Message, error) {
	m := &message.Message{
		ID: message.ParseID(r.ID), SentTo: r.SentTo, Timestamp: cmp.Or(r.Timestamp, now), Expires: r.Expires, Priority: r.Priority, Persistent: r.Persistent,
	}
	if r.Priority > message.MaxPriority || r.TTL < 0 || r.TTL > maxTTL || r.Expires < 0 {
		return nil, fmt.Errorf("priority is from 0 to %d, ttl is a count of milliseconds, and expires is a time or 0", message.MaxPriority)
	}
	if r.TTL != 0 {
		m.Expires = now + r.TTL
	}
	if r.Delay != 0 {
		m.Schedule = &message.Schedule{Delay: r.Delay}
	}
	var origin message.Address
	err := cmp.Or(readAddress(&m.To, "destination", r.Destination), readAddress(&m.ReplyTo, "reply_to", r.ReplyTo), readAddress(&origin, "origin", r.Origin))
	if origin != "" {
		m.Death = &message.Death{Origin: origin, Reason: r.Reason, Time: r.Died, Expires: r.OriginalExpires}
		if r.OriginSubscription != "" {
			m.Death.Subscription = &message.Recipient{ClientID: r.OriginClientID, Name: r.OriginSubscription}
		}
	}
	return m, err
}

func readAddress(to *message.Address, field string, written message.Address) error {
	if written == "" {
		return nil
	}
	*to = dialect.ReadAddress(message.Queue, string(written))
	if err := to.Check(); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

func (r *Record) parseBody() (b body, err error) {
	b.kind = r.Kind
	if r.Base64 {
		b.data, err = base64.StdEncoding.DecodeString(r.Body)
		if err != nil {
			return b, fmt.Errorf("the body is malformed, or base64 should be false: %w", err)
		}
	} else {
		b.data = []byte(r.Body)
	}
	switch r.Kind {
	case "":
		b.kind = Text
		if r.Base64 || strings.Contains(r.Body, "\x00") { // A STOMP text ends at the first NUL.
			b.kind = Bytes
		}
	case Text:
		if exact := r.BodyTypes[""]; exact != "" {
			b.value, err = parseText(r.Body, exact)
		}
	case Bytes, Object, TextMap, Stored:
	case None:
		if r.Body != "" {
			return b, errors.New(`it has a body, so its kind cannot be "none"`)
		}
	case Map, List, Value:
		b.value, err = parseJSON(b.data, r.BodyTypes)
		if err == nil && r.Kind != Value && b.value.typ != string(r.Kind) {
			err = fmt.Errorf("it is a %s, but kind says %s", b.value.typ, r.Kind)
		}
	default:
		return b, fmt.Errorf("kind %.40q is none of text, bytes, object, map, list, value, none, stomp-map and stored", r.Kind)
	}
	if err != nil {
		return b, fmt.Errorf("the body: %w", err)
	}
	return b, nil
}

// format is that of the record's protocol. STOMP has no types and no ids of its own, so AMQP stands in where they are needed.
func (r *Record) format(m *message.Message, h *headers, kind Kind) (message.Format, error) {
	switch r.Protocol {
	case protocolNames[message.AMQP]:
		return message.AMQP, nil
	case protocolNames[message.OpenWire]:
		return message.OpenWire, nil
	case protocolNames[message.Lines], "":
		plain := (kind == Text || kind == Bytes) && !h.typed && r.User == "" && (r.ID == "" || m.ID != message.ID{})
		if plain || kind == TextMap {
			return message.Lines, nil
		}
		return message.AMQP, nil
	}
	return 0, fmt.Errorf("protocol %.40q is none of stomp, amqp and openwire", r.Protocol)
}

// SendTo readies a message for a destination. A dead letter that goes back to its origin is one no longer.
func SendTo(m *message.Message, to message.Address) {
	m.To = to
	if m.Death != nil && m.Death.Origin == to {
		m.Death = nil
	}
}

func noSuchBody(kind Kind, protocol string) error {
	return fmt.Errorf("%s has no body of the kind %q: change kind or protocol", protocol, kind)
}

func put(m *map[string]string, key, value string) {
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[key] = value
}
