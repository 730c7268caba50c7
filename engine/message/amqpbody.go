package message

import (
	"mime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// MaxSectionPrefix is room for what precedes the content of any AMQP section.
const MaxSectionPrefix = 48

// openAMQP gives a body the class that ActiveMQ gives it.
func (c *Content) openAMQP(m *Message) error {
	if m.Kind == Value && len(m.Body) > 0 {
		value, err := amqpValue(m.Body)
		c.setValue(value)
		return err
	}
	if len(m.Chunks) > 0 {
		c.source, c.Len = inSections, m.ContentLength
	} else {
		c.setData(c.unwrapper.next(m.Body))
	}
	c.Null = m.Kind == Value
	switch {
	case m.Kind == Text:
		c.Class = TextClass
	case m.Field(ContentTypeField).String() == JavaObjectType:
		c.Class = ObjectClass
	case len(m.Chunks) == 0 && m.MayBeText() && utf8.Valid(c.data):
		c.Class = TextClass
	default:
		c.Class = BytesClass
	}
	return nil
}

// MayBeText reports whether the message is a text, or AMQP bytes whose content type says that they are UTF-8.
func (m *Message) MayBeText() bool {
	stated, _ := m.AMQPField(AMQPContentType).Text()
	if stated == "" || m.Kind == Text {
		return m.Kind == Text
	}
	media, parameters, _ := mime.ParseMediaType(stated)
	subtype, isApplication := strings.CutPrefix(media, "application/")
	subtype = subtype[strings.LastIndexByte(subtype, '+')+1:]
	textual := strings.HasPrefix(media, "text/") ||
		isApplication && slices.Contains([]string{"json", "xml", "xml-dtd", "javascript", "ecmascript"}, subtype)
	return textual && (parameters["charset"] == "" || strings.EqualFold(parameters["charset"], "utf-8"))
}

// unwrapper takes the content of a Text or Bytes message out of its AMQP body sections. The stored
// body is fed in pieces, cut anywhere. The zero value is ready.
type unwrapper struct {
	left   int64 // of the present section's content
	over   bool  // the footer has begun
	held   int
	prefix [MaxSectionPrefix]byte
}

// next returns the content that the next piece holds. It copies only if that lies in several sections.
func (u *unwrapper) next(piece []byte) (content []byte) {
	for len(piece) > 0 && !u.over {
		if u.left == 0 {
			piece = piece[u.readPrefix(piece):]
			continue
		}
		n := min(u.left, int64(len(piece)))
		if content == nil {
			content = piece[:n:n]
		} else {
			content = append(content, piece[:n]...)
		}
		piece = piece[n:]
		u.left -= n
	}
	return content
}

// readPrefix returns how much of piece belongs to the prefix of the next section.
func (u *unwrapper) readPrefix(piece []byte) int {
	before := u.held
	u.held += copy(u.prefix[before:], piece)
	section, err := amqptype.ReadPrefix(u.prefix[:u.held])
	if err != nil {
		u.over = u.held == len(u.prefix)
		return u.held - before
	}
	u.left, u.over, u.held = section.Size, section.Descriptor == amqptype.Footer, 0
	return section.Len - before
}

// spareValues is how many more values than bytes a body may have. Only arrays of nulls and the like,
// whose elements take no room, can have more.
const spareValues = 1 << 16

// amqpValue is the body of a message of kind Value. Sequences are joined to one []any, descriptors are dropped, and a
// symbol, uuid or decimal is a string.
func amqpValue(body []byte) (any, error) {
	if err := new(amqptype.Checker).Check(body); err != nil {
		return nil, err
	}
	var result any
	budget := min(len(body)+spareValues, maxValues)
	for r := amqptype.NewReader(body); r.More(); {
		switch section, content := r.Described(); section {
		case amqptype.BodyValue:
			result = goValue(content, &budget)
		case amqptype.Sequence:
			items, _ := result.([]any)
			result = appendItems(items, content, &budget)
		}
	}
	if budget < 0 {
		return nil, errTooManyValues
	}
	return result, nil
}

func appendItems(items []any, list amqptype.Value, budget *int) []any {
	if items == nil {
		items = []any{}
	}
	for r := list.Items(); r.More() && *budget >= 0; *budget-- {
		items = append(items, goValue(r.Next(), budget))
	}
	return items
}

func goValue(v amqptype.Value, budget *int) any {
	for v.Code == amqptype.Described {
		_, v = v.Describe()
	}
	switch {
	case v.Code.IsList(), v.Code.IsArray():
		return appendItems(nil, v, budget)
	case v.Code.IsMap():
		items := appendItems(nil, v, budget)
		entries := make(Entries, len(items)/2)
		for i := range entries {
			entries[i] = Entry{items[2*i], items[2*i+1]}
		}
		return entries
	case v.Code.IsBinary():
		return v.Data
	}
	return goScalar(v)
}

// goScalar keeps the types that a Scalar lacks.
func goScalar(v amqptype.Value) any {
	if r, ok := v.Rune(); ok {
		return Char(r)
	}
	scalar := ScalarOf(v)
	switch n := scalar.Int(); v.Code {
	case amqptype.Ubyte:
		return uint8(n)
	case amqptype.Ushort:
		return uint16(n)
	case amqptype.Uint0, amqptype.SmallUint, amqptype.Uint:
		return uint32(n)
	case amqptype.Ulong0, amqptype.SmallUlong, amqptype.Ulong:
		unsigned, _ := v.Uint()
		return unsigned
	case amqptype.Timestamp:
		return time.UnixMilli(n).UTC()
	}
	return scalar.Value()
}
