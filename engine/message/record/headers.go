package record

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
)

// A record's headers are a message's fields and its properties together, as STOMP has them. A property that has the
// name of a field is told from that by having a type. If the message has both, the property's name has a prefix.
const (
	replyToHeader  = "reply-to"
	groupHeader    = "JMSXGroupID"
	propertyPrefix = "property:"
	// rawPrefix begins the type of a header that is not UTF-8. The Base64 of its name, a NUL and its value follows.
	rawPrefix = "raw:"
)

// headers is a record's headers, apart from those that the envelope holds.
type headers struct {
	fields     [len(message.Fields)]*string
	properties []property
	typed      bool // Some property has a type.
}

type property struct {
	name  string
	value value
}

// meansSomething reports whether a header without a type is anything other than a property.
func meansSomething(name string) bool {
	_, isField := message.FieldOf(name)
	return isField || name == replyToHeader || name == message.UserID || message.DirectiveOf(name) != 0 && name != message.DuplicateKey
}

func (r *Record) addFields(m *message.Message) {
	for _, field := range message.Fields {
		if value := m.Field(field); !value.IsNull() {
			r.addText(field.Header(), value.String())
		}
	}
	if m.ReplyTo != "" {
		r.addText(replyToHeader, string(m.ReplyTo))
	}
	if m.Group != "" {
		r.addText(groupHeader, m.Group)
	}
	if s := m.Schedule; s != nil && s.Job != (message.ID{}) {
		r.addText(message.ScheduledJobID, s.Job.String())
	}
}

func (r *Record) addText(name, text string) {
	if utf8.ValidString(name) && utf8.ValidString(text) {
		r.Headers[name] = text
		return
	}
	key := validText(name)
	for _, taken := r.Headers[key]; taken; _, taken = r.Headers[key] {
		key += string(utf8.RuneError)
	}
	r.Headers[key] = validText(text)
	put(&r.Types, key, rawPrefix+base64.StdEncoding.EncodeToString([]byte(name+"\x00"+text)))
}

func validText(text string) string { return strings.ToValidUTF8(text, string(utf8.RuneError)) }

// wasObeyed reports whether a property has scheduled a message, and so is not shown to consumers.
func wasObeyed(m *message.Message, name string) bool {
	return m.Schedule != nil && (name == message.ScheduledJobID || message.DirectiveOf(name).Schedules())
}

// addProperty adds a property of a protocol that has types.
func (r *Record) addProperty(m *message.Message, name string, v value) {
	if wasObeyed(m, name) {
		return
	}
	key := validText(name)
	if _, taken := r.Headers[key]; taken || strings.HasPrefix(key, propertyPrefix) {
		key = propertyPrefix + key
	}
	r.Headers[key] = v.headerText()
	if typ := v.typeName(); typ != stringType || meansSomething(name) || key != name {
		put(&r.Types, key, typ)
	}
}

// parseHeaders puts into the envelope what belongs there, and returns the rest.
func (r *Record) parseHeaders(m *message.Message) (h headers, err error) {
	h.properties = make([]property, 0, len(r.Headers))
	keys := slices.AppendSeq(make([]string, 0, len(r.Headers)), maps.Keys(r.Headers))
	slices.Sort(keys)
	for _, key := range keys {
		if err := h.add(m, key, r.Headers[key], r.Types[key]); err != nil {
			return h, fmt.Errorf("header %.40q: %w", key, err)
		}
	}
	if sequence := h.fields[message.GroupSequenceField]; sequence != nil {
		m.EndsGroup = m.Group != "" && strings.HasPrefix(strings.TrimSpace(*sequence), "-")
	}
	return h, nil
}

func (h *headers) add(m *message.Message, name, text, typ string) error {
	if encoded, isRaw := strings.CutPrefix(typ, rawPrefix); isRaw {
		raw, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return errBadType(typ)
		}
		rawName, rawText, _ := strings.Cut(string(raw), "\x00")
		name, typ = rawName, ""
		if validText(rawText) == text {
			text = rawText
		}
	}
	field, isField := message.FieldOf(name)
	switch directive := message.DirectiveOf(name); {
	case name == message.UserID:
		return errUserHeader
	case directive.IsHidden():
		return m.Obey(directive, message.HeaderScalar(text))
	case typ != "":
		v, err := parseText(text, typ)
		h.properties = append(h.properties, property{strings.TrimPrefix(name, propertyPrefix), v})
		h.typed = true
		return err
	case isField:
		h.fields[field] = new(text)
	case name == replyToHeader:
		m.ReplyTo = message.Address(text)
	case directive.Schedules():
		return errScheduleHeader
	case directive != 0 && name != message.DuplicateKey:
		return m.Obey(directive, message.HeaderScalar(text))
	default:
		h.properties = append(h.properties, property{name, value{typ: stringType, text: text}})
	}
	return nil
}

var (
	errUserHeader     = errors.New("it cannot be set: only the broker says who sent a message")
	errScheduleHeader = errors.New("it cannot be set here: schedule a message with `sluice send --header`")
)

// text is a field, or "" if there is none.
func (h *headers) text(field message.Field) string {
	if h.fields[field] == nil {
		return ""
	}
	return *h.fields[field]
}

// groupSequence is zero if there is none.
func (h *headers) groupSequence() (int32, error) {
	if h.fields[message.GroupSequenceField] == nil {
		return 0, nil
	}
	n, err := message.HeaderScalar(h.text(message.GroupSequenceField)).Whole(math.MinInt32)
	if err != nil {
		return 0, fmt.Errorf("header %s: %w", message.GroupSequenceField.Header(), err)
	}
	return int32(min(n, math.MaxInt32)), nil
}
