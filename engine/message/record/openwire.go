package record

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/packed"
)

const openWireName = "openwire"

// OpenWire is what only a message from an OpenWire producer has.
type OpenWire struct {
	// ID is made of the producer's id and the message's number, if the client has given the message another to show.
	ID string `json:"id,omitzero"`
	// Null says that the body is missing rather than empty.
	Null     bool            `json:"null,omitzero"`
	Original message.Address `json:"original,omitzero"`
	BlobURL  string          `json:"blob_url,omitzero"`
	BlobType string          `json:"blob_type,omitzero"`
	// These two describe a body of the kind Stored.
	Kind       Kind `json:"kind,omitzero"`
	Compressed bool `json:"compressed,omitzero"`
}

var (
	classKinds = []Kind{
		message.EmptyClass: None, message.ObjectClass: Object, message.MapClass: Map, message.BytesClass: Bytes, message.ListClass: List, message.TextClass: Text,
	}
	jmsTypes = []string{
		jmstype.Null: nullType, jmstype.Bool: booleanType, jmstype.Byte: "byte", jmstype.Char: charType, jmstype.Short: "short",
		jmstype.Int: "int", jmstype.Long: longType, jmstype.Double: doubleType, jmstype.Float: floatType, jmstype.String: stringType,
		jmstype.Bytes: binaryType, jmstype.Map: mapType, jmstype.List: listType, jmstype.BigString: stringType,
	}
	// propertyFields are the fields that JMS keeps among the properties.
	propertyFields = [...]message.Field{message.ContentTypeField, message.ContentEncodingField}
)

// textPrefix is the size of the length that precedes a text.
const textPrefix = 4

type openWireProtocol struct{}

func (openWireProtocol) readHead(r *Record, m *message.Message) {
	head := m.OpenWireHead()
	r.OpenWire = OpenWire{Original: head.Original, BlobURL: head.BlobURL, BlobType: head.BlobType}
	if head.TextView != "" && !m.ChosenID().IsNull() {
		head.TextView = ""
		r.OpenWire.ID = head.ID()
	}
	for items := jmstype.ReadMap(head.Properties); items.More(); {
		name, item := items.Key(), items.Next()
		isField := slices.ContainsFunc(propertyFields[:], func(f message.Field) bool { return message.OpenWire.JMSProperty(f) == name })
		if !isField && name != message.UserID {
			r.addProperty(m, name, fromJMS(item))
		}
	}
}

func (openWireProtocol) readBody(r *Record, m *message.Message, limit int64) body {
	head := m.OpenWireHead()
	kind := classKinds[head.Class]
	r.OpenWire.Null = head.Null && kind != None
	data, err := head.Inflate(m.Body, limit)
	var content message.Content
	if err == nil && (kind == Map || kind == List) {
		content.Open(m, limit) // It refuses what is malformed, or has too many values.
	}
	switch {
	case err != nil, content.Encoding != "", kind == None && len(data) > 0, kind == Text && len(data) > 0 && len(data) < textPrefix:
		r.OpenWire.Kind, r.OpenWire.Compressed = kind, head.Compressed
		return body{kind: Stored, data: m.Body}
	case kind == Map:
		return body{kind: kind, value: jmsItems(jmstype.ReadMap(data), mapType)}
	case kind == List:
		return body{kind: kind, value: jmsItems(jmstype.ReadItems(data), listType)}
	case kind != Text:
		return body{kind: kind, data: data}
	case len(data) == 0 || data[0] >= utf8.RuneSelf: // The length is negative.
		r.OpenWire.Null = true
		return body{kind: Text}
	}
	text := fromJMS(jmstype.Value{Code: jmstype.BigString, Data: data[textPrefix:]})
	if text.exact != "" {
		return body{kind: Text, value: text}
	}
	return body{kind: Text, data: []byte(text.text)}
}

func (openWireProtocol) writeBody(m *message.Message, r *Record, b body) (err error) {
	kind, w := b.kind, jmstype.Writer(nil)
	head := message.OpenWireHead{Null: r.OpenWire.Null || kind == None}
	switch {
	case kind == Stored:
		kind, w, head.Compressed = r.OpenWire.Kind, b.data, r.OpenWire.Compressed
	case head.Null && (len(b.data) == 0 || b.value.typ != "" && kind != Text && len(b.value.items) == 0):
	case kind == Text:
		text := jmstype.Encode(packed.Text(b.data))
		if encoded, found := b.value.exactIn(openWireName); found {
			exact := jmstype.ReadItems(encoded)
			text = packed.Text(exact.Next().Data)
		}
		w = append(w.Count(len(text)), text...)
	case kind == Map:
		w, err = appendJMSItems(w.Count(len(b.value.items)), &b.value)
	case kind == List:
		w, err = appendJMSItems(w, &b.value)
	default:
		w = b.data
	}
	class := slices.Index(classKinds, kind)
	if class < 0 {
		return noSuchBody(kind, "OpenWire")
	} else if err != nil {
		return fmt.Errorf("the body: %w", err)
	}
	head.Class, head.Null = message.Class(class), head.Null && len(w) == 0
	m.Head, m.Body = head.Append(nil), w
	return nil
}

func (openWireProtocol) writeHead(m *message.Message, r *Record, h *headers) (err error) {
	of := m.OpenWireHead()
	if int(of.Class) >= len(classKinds) {
		return message.ErrMalformed
	}
	head := message.OpenWireHead{
		Class: of.Class, Compressed: of.Compressed, Null: of.Null,
		CorrelationID: validText(h.text(message.CorrelationIDField)), Type: validText(h.text(message.TypeField)), User: validText(r.User),
		Original: r.OpenWire.Original, BlobURL: r.OpenWire.BlobURL, BlobType: r.OpenWire.BlobType,
	}
	setID(&head, cmp.Or(r.OpenWire.ID, r.ID))
	if r.ID != head.ID() {
		head.TextView = r.ID
	}
	head.GroupSequence, err = h.groupSequence()
	if err != nil {
		return err
	}
	all := h.properties
	for _, field := range propertyFields {
		implied := field == message.ContentTypeField && head.Class == message.ObjectClass
		if text := h.fields[field]; text != nil && !implied {
			all = append(all, property{message.OpenWire.JMSProperty(field), value{typ: stringType, text: *text}})
		}
	}
	if len(all) > 0 {
		w := jmstype.Writer(nil).Count(len(all))
		for i := range all {
			w, err = appendJMSEntry(w, all[i].name, &all[i].value)
			if err != nil {
				return fmt.Errorf("header %.40q: %w", all[i].name, err)
			}
		}
		head.Properties = w
	}
	m.Kind, m.Head = head.Kind(), head.Append(nil)
	return nil
}

// setID takes apart an id as JMS shows it. A message with any other id gets a producer of its own.
func setID(head *message.OpenWireHead, id string) {
	for _, part := range [...]*int64{&head.Sequence, &head.Producer, &head.Session} {
		colon := strings.LastIndexByte(id, ':')
		n, err := strconv.ParseInt(id[colon+1:], 10, 64)
		if colon <= 0 || err != nil {
			head.Connection, head.Session, head.Producer, head.Sequence = message.ConnectionID(rand.Uint64()).String(), 1, 1, 1
			return
		}
		*part, id = n, id[:colon]
	}
	head.Connection = id
}

// decodeJMS reads one encoded value that nobody has checked.
func decodeJMS(encoded []byte) (value, error) {
	r := jmstype.ReadItems(encoded)
	v := r.Next()
	if r.Err() != nil || r.More() {
		return value{}, message.ErrMalformed
	}
	return jmsValue(v), nil
}

// fromJMS is for a property or a text, whose items have no types of their own in a record.
func fromJMS(v jmstype.Value) value {
	result := jmsValue(v)
	if result.typ == listType || result.typ == mapType {
		result.keepExact(openWireName, append(jmstype.Writer(nil).Code(v.Code).Count(len(result.items)), v.Data...))
	}
	return result
}

func jmsValue(v jmstype.Value) value {
	result := value{typ: jmsTypes[v.Code]}
	switch result.typ {
	case listType, mapType:
		return jmsItems(jmstype.ReadItems(v.Data), result.typ)
	case binaryType:
		result.text = packed.Text(v.Data)
		return result
	}
	result.text = message.JMSScalar(v).String()
	// A Java string may hold half of a pair of surrogates, and some clients write plain UTF-8.
	if result.typ == stringType && jmstype.Encode(result.text) != packed.Text(v.Data) {
		result.keepExact(openWireName, jmstype.Writer(nil).Encoded(packed.Text(v.Data)))
	} else if result.typ == charType && !utf8.ValidRune(rune(v.Int())) {
		result.keepExact(openWireName, jmstype.Writer(nil).Int(jmstype.Char, v.Int()))
	}
	return result
}

func jmsItems(r jmstype.Reader, typ string) value {
	result := value{typ: typ}
	for r.More() {
		if typ == mapType {
			result.keys = append(result.keys, r.Key())
		}
		result.items = append(result.items, jmsValue(r.Next()))
	}
	return result
}

func appendJMSItems(w jmstype.Writer, v *value) (_ jmstype.Writer, err error) {
	for i := 0; i < len(v.items) && err == nil; i++ {
		if v.typ == mapType {
			w, err = appendJMSEntry(w, v.keys[i], &v.items[i])
		} else {
			w, err = appendJMS(w, &v.items[i])
		}
	}
	return w, err
}

func appendJMSEntry(w jmstype.Writer, key string, v *value) (jmstype.Writer, error) {
	if len(jmstype.Encode(key)) > jmstype.MaxShortString {
		return nil, fmt.Errorf("OpenWire has no name of more than %d bytes", jmstype.MaxShortString)
	}
	return appendJMS(w.Key(key), v)
}

// appendJMS appends a value that has been read or parsed, so its text is right for its type.
func appendJMS(w jmstype.Writer, v *value) (jmstype.Writer, error) {
	if encoded, found := v.exactIn(openWireName); found {
		return append(w, encoded...), nil
	}
	switch code := jmstype.Code(slices.Index(jmsTypes, v.typ)); code {
	case jmstype.Null:
		return w.Code(code), nil
	case jmstype.Bool:
		return w.Bool(v.text == "true"), nil
	case jmstype.Byte, jmstype.Short, jmstype.Int, jmstype.Long:
		n, err := v.integer()
		return w.Int(code, n), err
	case jmstype.Char:
		char, _ := utf8.DecodeRuneInString(v.text)
		if char > math.MaxUint16 {
			return nil, errors.New("a char of Java's cannot hold that character: make it a string")
		}
		return w.Int(code, int64(char)), nil
	case jmstype.Float:
		f, err := v.float()
		return w.Float(float32(f)), err
	case jmstype.Double:
		f, err := v.float()
		return w.Double(f), err
	case jmstype.String:
		return w.String(v.text), nil
	case jmstype.Bytes:
		return w.Bytes([]byte(v.text)), nil
	case jmstype.Map, jmstype.List:
		return appendJMSItems(w.Code(code).Count(len(v.items)), v)
	}
	return nil, fmt.Errorf("OpenWire has no %s: change the type or the protocol", v.typ)
}
