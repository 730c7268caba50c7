package record

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/engine/packed"
)

const amqpName = "amqp"

// AMQP is what only a message from an AMQP producer has.
type AMQP struct {
	To           string `json:"to,omitzero"`
	ReplyToGroup string `json:"reply_to_group,omitzero"`
	// ReplyTo has the header reply-to as its key, and the way in which the producer spelled that as its value.
	ReplyTo map[string]string `json:"reply_to,omitzero"`
	// These are set if the text of an id does not imply its type.
	IDType            string `json:"id_type,omitzero"`
	CorrelationIDType string `json:"correlation_id_type,omitzero"`
	// Lacks names the properties that the producer left out, although the record has a value for them.
	Lacks []string `json:"lacks,omitzero"`

	// Section is "value" for bytes that are no data section, and "sequence" for a list that is no value section.
	Section string `json:"section,omitzero"`
	// Lengths has the bytes of each data section, or the items of each sequence, if there are several.
	Lengths []int `json:"lengths,omitzero"`
	// These are encoded maps.
	Annotations []byte `json:"annotations,omitzero"`
	Footer      []byte `json:"footer,omitzero"`
}

const (
	lacksID, lacksTimestamp, lacksExpiry = "message-id", "creation-time", "absolute-expiry-time"
	inValue, inSequence                  = "value", "sequence"
)

type amqpProtocol struct{}

func (amqpProtocol) readHead(r *Record, m *message.Message) {
	var fields [message.AMQPFields]amqptype.Value
	items := m.AMQPSection(amqptype.Properties).Items()
	for i := range fields {
		fields[i] = items.Next()
	}
	a := &r.AMQP
	a.To, _ = fields[message.AMQPTo].Text()
	a.ReplyToGroup, _ = fields[message.AMQPReplyToGroupID].Text()
	if spelled, _ := fields[message.AMQPReplyTo].Text(); spelled != string(m.ReplyTo) {
		a.ReplyTo = map[string]string{string(m.ReplyTo): spelled}
	}
	if !m.ChosenID().IsNull() {
		a.IDType = idType(fields[message.AMQPMessageID], r.ID)
	}
	if text, found := r.Headers[message.CorrelationIDField.Header()]; found {
		a.CorrelationIDType = idType(fields[message.AMQPCorrelationID], text)
	}
	lacks := func(name string, place int) {
		if fields[place].Code == amqptype.Null {
			a.Lacks = append(a.Lacks, name)
		}
	}
	if m.Schedule == nil || m.Schedule.Fired <= 0 { // Each repeat is shown with an id of its own.
		lacks(lacksID, message.AMQPMessageID)
	}
	lacks(lacksTimestamp, message.AMQPCreationTime)
	if m.Expires != 0 {
		lacks(lacksExpiry, message.AMQPExpiry)
	}
	a.Annotations = annotationsOf(m)
	for items := m.AMQPSection(amqptype.ApplicationProperties).Items(); items.More(); {
		name, isText := items.Next().Text()
		if item := items.Next(); isText && name != message.UserID {
			r.addProperty(m, name, amqpProperty(item))
		}
	}
}

// idType is empty if an id can be had again from its text alone.
func idType(id amqptype.Value, text string) string {
	again := amqptype.NewReader(message.AppendAMQPID(nil, text))
	if v := amqpProperty(id); v.exact != "" || again.Next().Code.String() != v.typ {
		return v.typeName()
	}
	return ""
}

// annotationsOf leaves out those that have scheduled the message.
func annotationsOf(m *message.Message) []byte {
	var w amqptype.Writer
	for items := m.AMQPSection(amqptype.MessageAnnotations).Items(); items.More(); {
		key, item := items.Next(), items.Next()
		if name, _ := key.Text(); m.Schedule == nil || !slices.Contains(message.RepeatAnnotations[:], name) {
			w = w.Value(key).Value(item)
		}
	}
	if w == nil {
		return nil
	}
	return w.Map(0)
}

func (amqpProtocol) readBody(r *Record, m *message.Message, limit int64) body {
	var content message.Content
	content.Open(m, limit)
	if content.Encoding != "" {
		return body{kind: Stored, data: m.Body}
	}
	b, a := body{kind: None}, &r.AMQP
	for sections := amqptype.NewReader(m.Body); sections.More(); {
		switch section, item := sections.Described(); {
		case section == amqptype.Footer:
			a.Footer = amqptype.Writer(nil).Value(item)
		case section == amqptype.Data:
			b.kind, b.data = Bytes, content.Next(m.Body)
			a.Lengths = append(a.Lengths, len(item.Data))
		case section == amqptype.Sequence:
			items := fromAMQP(item).items
			b.kind, b.value = List, value{typ: listType, items: append(b.value.items, items...)}
			a.Section, a.Lengths = inSequence, append(a.Lengths, len(items))
		case item.Code.IsString():
			b = body{kind: Text, data: item.Data}
		case item.Code.IsBinary():
			b, a.Section = body{kind: Bytes, data: item.Data}, inValue
		default:
			b = body{kind: Value, value: fromAMQP(item)}
			if b.value.typ == listType || b.value.typ == mapType {
				b.kind = Kind(b.value.typ)
			}
		}
	}
	if len(a.Lengths) == 1 {
		a.Lengths = nil
	}
	return b
}

func (amqpProtocol) writeBody(m *message.Message, r *Record, b body) error {
	a := &r.AMQP
	w := make(amqptype.Writer, 0, len(b.data)+message.MaxSectionPrefix)
	switch {
	case b.kind == None:
	case b.kind == Stored:
		w = append(w, b.data...)
	case b.kind == TextMap:
		return noSuchBody(b.kind, "AMQP")
	case b.kind == Text:
		w = w.Describe(amqptype.BodyValue).String(packed.Text(b.data))
	case b.kind == Bytes && a.Section == inValue:
		w = w.Describe(amqptype.BodyValue).Binary(b.data)
	case b.kind == Bytes, b.kind == Object:
		for _, data := range cut(b.data, a.Lengths) {
			w = w.Describe(amqptype.Data).Binary(data)
		}
	case b.kind == List && a.Section == inSequence:
		for _, items := range cut(b.value.items, a.Lengths) {
			w = appendAMQP(w.Describe(amqptype.Sequence), &value{typ: listType, items: items})
		}
	default:
		w = appendAMQP(w.Describe(amqptype.BodyValue), &b.value)
	}
	if len(a.Footer) > 0 {
		w = append(w.Describe(amqptype.Footer), a.Footer...)
	}
	var check message.AMQPBodyCheck
	if err := cmp.Or(check.Feed(w), check.Finish(m)); err != nil {
		return fmt.Errorf("the body is malformed for AMQP: %w", err)
	}
	m.Body = w
	return nil
}

// cut divides a body into sections. One that has been edited to another length becomes a single section.
func cut[T any](whole []T, lengths []int) (sections [][]T) {
	rest := whole
	for _, n := range lengths {
		if n < 0 || n > len(rest) {
			return [][]T{whole}
		}
		sections, rest = append(sections, rest[:n]), rest[n:]
	}
	if len(rest) > 0 || sections == nil {
		return [][]T{whole}
	}
	return sections
}

func (amqpProtocol) writeHead(m *message.Message, r *Record, h *headers) error {
	var w amqptype.Writer
	if encoded := r.AMQP.Annotations; len(encoded) > 0 {
		if _, err := decodeAMQP(encoded); err != nil || !amqptype.Code(encoded[0]).IsMap() {
			return errors.New("amqp.annotations is no encoded map: remove it")
		}
		w = append(w.Describe(amqptype.MessageAnnotations), encoded...)
	}
	w, err := appendAMQPFields(w, m, r, h)
	if err != nil {
		return err
	}
	if len(h.properties) > 0 {
		w = w.Describe(amqptype.ApplicationProperties)
		start := len(w)
		for i := range h.properties {
			w = appendAMQP(w.String(validText(h.properties[i].name)), &h.properties[i].value)
		}
		w = w.Map(start)
	}
	m.Head = w
	return nil
}

func appendAMQPFields(w amqptype.Writer, m *message.Message, r *Record, h *headers) (amqptype.Writer, error) {
	a := &r.AMQP
	unless := func(lack string, absent bool) bool { return !absent && !slices.Contains(a.Lacks, lack) }
	var fields [message.AMQPFields]amqptype.Writer
	var none amqptype.Writer
	var idErr, correlationErr error
	if unless(lacksID, r.ID == "") || r.ID != "" && message.ParseID(r.ID) == (message.ID{}) {
		fields[message.AMQPMessageID], idErr = encodeID(r.ID, a.IDType)
	}
	if r.User != "" {
		fields[message.AMQPUserID] = none.Binary([]byte(r.User))
	}
	for field, text := range h.fields {
		switch field := message.Field(field); {
		case text == nil:
		case field == message.CorrelationIDField:
			fields[field.AMQPPlace()], correlationErr = encodeID(*text, a.CorrelationIDType)
		case field == message.TypeField:
			fields[field.AMQPPlace()] = none.String(validText(*text))
		case field == message.GroupSequenceField:
			sequence, err := h.groupSequence()
			if err != nil {
				return nil, err
			}
			fields[field.AMQPPlace()] = none.Uint(uint32(sequence))
		default:
			fields[field.AMQPPlace()] = none.Symbol(*text)
		}
	}
	if r.Kind == Object && fields[message.AMQPContentType] == nil {
		fields[message.AMQPContentType] = none.Symbol(message.JavaObjectType)
	}
	if unless(lacksExpiry, m.Expires == 0) {
		fields[message.AMQPExpiry] = none.Timestamp(m.Expires)
	}
	if unless(lacksTimestamp, m.Timestamp == 0) {
		fields[message.AMQPCreationTime] = none.Timestamp(m.Timestamp)
	}
	replyTo, respelled := a.ReplyTo[string(m.ReplyTo)]
	if !respelled {
		replyTo = string(m.ReplyTo)
	}
	fields[message.AMQPReplyTo], fields[message.AMQPGroupID] = none.StringOrNull(validText(replyTo)), none.StringOrNull(validText(m.Group))
	fields[message.AMQPTo], fields[message.AMQPReplyToGroupID] = none.StringOrNull(validText(a.To)), none.StringOrNull(validText(a.ReplyToGroup))

	start := len(w)
	for _, encoded := range &fields {
		w = w.Raw(encoded)
	}
	if err := cmp.Or(idErr, correlationErr); err != nil {
		return nil, fmt.Errorf("an id: %w", err)
	} else if !slices.ContainsFunc(w[start:], func(b byte) bool { return amqptype.Code(b) != amqptype.Null }) {
		return w[:start], nil
	}
	return w.Composite(start, amqptype.Properties), nil
}

func encodeID(text, typ string) (amqptype.Writer, error) {
	if typ == "" {
		return message.AppendAMQPID(nil, validText(text)), nil
	}
	v, err := parseText(text, typ)
	if err != nil {
		return nil, err
	}
	return appendAMQP(nil, &v), nil
}

// decodeAMQP reads one encoded value that nobody has checked.
func decodeAMQP(encoded []byte) (value, error) {
	if err := new(amqptype.Checker).Check(encoded); err != nil {
		return value{}, err
	}
	r := amqptype.NewReader(encoded)
	v := r.Next()
	if r.More() || len(encoded) == 0 {
		return value{}, amqptype.ErrTruncated
	}
	return fromAMQP(v), nil
}

// amqpProperty is for a header, whose items have no types of their own in a record.
func amqpProperty(v amqptype.Value) value {
	result := fromAMQP(v)
	if result.typ == listType || result.typ == mapType {
		result.keepExact(amqpName, amqptype.Writer(nil).Value(v))
	}
	return result
}

func fromAMQP(v amqptype.Value) value {
	// Only an array of nulls or the like has more items than bytes. It is kept exact, so it need not be shown in full.
	const spare = 64
	reader := amqpReader{budget: len(v.Data) + spare}
	return reader.read(v)
}

type amqpReader struct {
	budget  int  // It counts the items that may still be read.
	inExact bool // The present value lies within one whose encoding is kept.
}

func (r *amqpReader) read(v amqptype.Value) (result value) {
	outer := r.inExact
	exact := needsEncoding(v)
	r.inExact = outer || exact
	switch {
	case v.Code == amqptype.Described:
		_, inner := v.Describe()
		result = r.read(inner)
	case v.Code.IsList(), v.Code.IsArray(), v.Code.IsMap():
		result = r.readItems(v)
	case v.Code.IsBinary():
		result = value{typ: binaryType, text: packed.Text(v.Data)}
	default:
		result = value{typ: v.Code.String(), text: validText(message.ScalarOf(v).String())}
	}
	r.inExact = outer
	if exact && !outer {
		result.keepExact(amqpName, amqptype.Writer(nil).Value(v))
	}
	return result
}

func (r *amqpReader) readItems(v amqptype.Value) value {
	result := value{typ: listType}
	if v.Code.IsMap() {
		result.typ = mapType
	}
	for items := v.Items(); items.More() && r.budget > 0; {
		r.budget--
		if v.Code.IsMap() {
			key := r.read(items.Next())
			result.keys = append(result.keys, key.headerText())
		}
		result.items = append(result.items, r.read(items.Next()))
	}
	return result
}

// needsEncoding reports whether JSON and the name of a type cannot tell all of a value, apart from its items.
func needsEncoding(v amqptype.Value) bool {
	if char, isChar := v.Rune(); isChar {
		return !utf8.ValidRune(char)
	} else if !v.Code.IsMap() {
		return v.Code == amqptype.Described || v.Code.IsArray() || strings.HasPrefix(v.Code.String(), "decimal") || v.Code.IsSymbol() && !utf8.Valid(v.Data)
	}
	var keys [][]byte
	for items := v.Items(); items.More(); items.Next() {
		key := items.Next()
		if !key.Code.IsString() {
			return true
		}
		keys = append(keys, key.Data)
	}
	slices.SortFunc(keys, bytes.Compare)
	return len(slices.CompactFunc(keys, bytes.Equal)) < len(keys)
}

// appendAMQP appends a value that has been read or parsed, so its text is right for its type.
func appendAMQP(w amqptype.Writer, v *value) amqptype.Writer {
	if encoded, found := v.exactIn(amqpName); found {
		return append(w, encoded...)
	}
	start := len(w)
	switch v.typ {
	case listType:
		for i := range v.items {
			w = appendAMQP(w, &v.items[i])
		}
		return w.List(start)
	case mapType:
		for i := range v.items {
			w = appendAMQP(w.String(v.keys[i]), &v.items[i])
		}
		return w.Map(start)
	case nullType:
		return w.Null()
	case booleanType:
		return w.Bool(v.text == "true")
	case stringType:
		return w.String(validText(v.text))
	case symbolType:
		return w.Symbol(v.text)
	case binaryType:
		return w.Binary([]byte(v.text))
	case charType:
		char, _ := utf8.DecodeRuneInString(v.text)
		return w.Char(char)
	case uuidType:
		id, _ := v.uuid()
		return w.Value(amqptype.Value{Code: amqptype.UUID, Data: id})
	case floatType:
		f, _ := v.float()
		return w.Float(float32(f))
	case doubleType:
		f, _ := v.float()
		return w.Double(f)
	}
	return appendAMQPInteger(w, v)
}

func appendAMQPInteger(w amqptype.Writer, v *value) amqptype.Writer {
	n, _ := v.integer()
	switch v.typ {
	case "byte":
		return w.Byte(int8(n))
	case "short":
		return w.Short(int16(n))
	case "int":
		return w.Int(int32(n))
	case "ubyte":
		return w.Ubyte(uint8(n))
	case "ushort":
		return w.Ushort(uint16(n))
	case "uint":
		return w.Uint(uint32(n))
	case "ulong":
		return w.Ulong(uint64(n))
	case timestampType:
		return w.Timestamp(n)
	}
	return w.Long(n)
}
