package operate

import (
	"cmp"
	"encoding/base64"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	// maxPageBytes ends a page of messages early. JSON may take six bytes for each, and must fit a cluster message.
	maxPageBytes = 1 << 20
	maxDraftHead = 64 << 10
	maxTTL       = 1 << 50
)

// protocolHeaders would not reach a STOMP consumer as they were written, or would not do what they do in STOMP.
var protocolHeaders = []string{
	"", "destination", "message-id", "subscription", "ack", "receipt", "transaction", "content-length", "redelivered",
	"persistent", "priority", "expires", "timestamp", "reply-to", "transformation",
}

// compose makes a message of a draft. It is persistent, unless a header says otherwise.
func compose(to message.Address, draft admin.Draft) (*message.Message, *link.Error) {
	now := time.Now().UnixMilli()
	m := &message.Message{
		ID: message.ID{Origin: message.ConnectionID(rand.Uint64()), Number: 1}, Timestamp: now, Format: message.Lines, Kind: message.Text,
		Priority: *cmp.Or(draft.Priority, new(uint8(message.DefaultPriority))), Persistent: true, To: to, ReplyTo: draft.ReplyTo, Body: []byte(draft.Body),
	}
	if draft.TTL != 0 {
		m.Expires = now + draft.TTL
	}
	var err error
	if draft.Base64 {
		m.Kind = message.Bytes
		m.Body, err = base64.StdEncoding.DecodeString(draft.Body)
	} else if strings.Contains(draft.Body, "\x00") {
		m.Kind = message.Bytes // a STOMP text ends at the first NUL
	}
	for _, name := range slices.Sorted(maps.Keys(draft.Headers)) {
		switch value, directive := draft.Headers[name], message.DirectiveOf(name); {
		case name == message.UserID:
			return nil, link.Errorf(link.Invalid, "header %s cannot be set: only the broker says who sent a message", name)
		case directive != 0 && !directive.Schedules():
			if err := m.Obey(directive, message.HeaderScalar(value)); err != nil {
				return nil, link.Errorf(link.Invalid, "header %s: %v", name, err)
			}
			if name == message.DuplicateKey {
				m.Head = message.AppendHeader(m.Head, name, value)
			}
		case message.Reserved(name) || slices.Contains(protocolHeaders, name) || directive.Schedules() || strings.Contains(name+value, "\x00"):
			return nil, link.Errorf(link.Invalid, "header %.40q cannot be set here: use the request's own fields, or `sluice send`", name)
		default:
			m.Head = message.AppendHeader(m.Head, name, value)
		}
	}
	if m.ReplyTo != "" {
		err = cmp.Or(err, m.ReplyTo.Check())
	}
	switch {
	case err != nil:
		return nil, link.Errorf(link.Invalid, "the body or reply_to is malformed: %v", err)
	case m.Priority > message.MaxPriority || draft.TTL < 0 || draft.TTL > maxTTL:
		return nil, link.Errorf(link.Invalid, "priority is from 0 to %d, and ttl is a count of milliseconds", message.MaxPriority)
	case len(m.Body) > message.ChunkSize || len(m.Head)+len(m.Group) > maxDraftHead:
		return nil, link.Errorf(link.Invalid, "the API takes %d KiB of body and %d KiB of headers: use `sluice send` for more", message.ChunkSize>>10, maxDraftHead>>10)
	}
	return m, nil
}

// preview copies what it shows.
func preview(seen dispatch.Sighting, most int) admin.Message {
	shown := admin.Message{
		Place: seen.Place, ID: strings.Clone(seen.Property("JMSMessageID").String()), Timestamp: seen.Timestamp, Expires: seen.Expires, Priority: seen.Priority,
		Persistent: seen.Persistent, Deliveries: seen.Deliveries, InFlight: seen.InFlight, Headers: headers(seen.Message),
	}
	if d := seen.Death; d != nil {
		shown.Origin, shown.Reason, shown.Died = d.Origin.Clone(), strings.Clone(d.Reason), d.Time
	}
	var body []byte
	body, shown.Size = content(seen)
	body = body[:min(len(body), most)]
	text := body
	shown.Truncated = int64(len(body)) < shown.Size
	if shown.Truncated {
		for cut := 1; cut < utf8.UTFMax && len(text) > 1 && !utf8.Valid(text); cut++ { // through a character
			text = text[:len(text)-1]
		}
	}
	shown.Body, shown.Base64 = string(text), !utf8.Valid(text)
	if shown.Base64 {
		shown.Body = base64.StdEncoding.EncodeToString(body)
	}
	return shown
}

func headers(m *message.Message) map[string]string {
	all := map[string]string{}
	add := func(name string, value message.Scalar) {
		if !value.IsNull() {
			all[strings.Clone(name)] = string(value.Append(nil))
		}
	}
	for name, value := range m.Properties {
		add(name, value)
	}
	for _, field := range message.Fields {
		add(field.Header(), m.Field(field))
	}
	add("reply-to", m.Property("JMSReplyTo"))
	add("JMSXGroupID", m.Property("JMSXGroupID"))
	return all
}

// content is the start of a body without its protocol's framing, and its whole length. A map or a list that is not
// stored as text is shown as JSON.
func content(seen dispatch.Sighting) ([]byte, int64) {
	m := *seen.Message
	if m.Format == message.Lines {
		return seen.Start, seen.BodyLen()
	}
	var c message.Content
	if len(m.Chunks) > 0 && m.Kind == message.Text && !m.Streams() { // the start of a text can be read without the rest
		m.Body, m.Chunks = seen.Start, nil
		c.Open(&m, message.ChunkSize)
		return c.Next(seen.Start), seen.BodyLen()
	}
	c.Open(&m, message.ChunkSize)
	if c.Value != nil {
		text := message.AppendJSON(nil, c.Value)
		return text, int64(len(text))
	}
	return c.Next(seen.Start), c.Len
}
