package record

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// value is a typed value of either protocol that has types. The types have their AMQP names.
type value struct {
	typ string
	// text spells out anything but a list or a map. Of a binary it is the bytes, and of a timestamp the milliseconds.
	text  string
	items []value
	keys  []string // A map has one for each item.
	// exact is set if the rest cannot tell all, as of a described value. It is a protocol's name, a colon, and the Base64
	// of the value's encoding there. It then stands in for the name of the type.
	exact string
}

const (
	nullType, booleanType, stringType, symbolType, charType = "null", "boolean", "string", "symbol", "char"
	binaryType, timestampType, uuidType, listType, mapType  = "binary", "timestamp", "uuid", "list", "map"
	longType, floatType, doubleType                         = "long", "float", "double"
)

// integerBits has the size of each type of integer. Those that begin with u are unsigned.
var integerBits = map[string]int{"byte": 8, "short": 16, "int": 32, longType: 64, "ubyte": 8, "ushort": 16, "uint": 32, "ulong": 64}

// maxDepth bounds the nesting of a body. OpenWire allows less, which is checked when it is written.
const maxDepth = 100

func (v *value) typeName() string { return cmp.Or(v.exact, v.typ) }

func (v *value) keepExact(protocol string, encoded []byte) {
	v.exact = protocol + ":" + base64.StdEncoding.EncodeToString(encoded)
}

// exactIn returns the encoding that a value must keep in a protocol, if it has one.
func (v *value) exactIn(protocol string) (encoded []byte, found bool) {
	name, text, _ := strings.Cut(v.exact, ":")
	encoded, err := base64.StdEncoding.DecodeString(text)
	return encoded, name == protocol && err == nil
}

func (v *value) headerText() string {
	switch v.typ {
	case binaryType:
		return hex.EncodeToString([]byte(v.text))
	case listType, mapType:
		return string(v.appendJSON(nil, "", nil))
	}
	return v.text
}

// appendJSON appends a value that lies at a JSON pointer. Unless types is nil, it notes there each type that the JSON
// does not imply.
func (v *value) appendJSON(dst []byte, pointer string, types *map[string]string) []byte {
	start, inner := len(dst), types
	if v.exact != "" {
		inner = nil
	}
	switch {
	case v.typ == listType, v.typ == mapType:
		dst = v.appendItems(dst, pointer, inner)
	case v.typ == nullType:
		dst = append(dst, nullType...)
	case v.typ == binaryType:
		dst = appendString(dst, base64.StdEncoding.EncodeToString([]byte(v.text)))
	case v.typ == timestampType:
		dst = appendTime(dst, v.text)
	case v.typ == booleanType, integerBits[v.typ] > 0, (v.typ == floatType || v.typ == doubleType) && jsontext.Value(v.text).IsValid():
		dst = append(dst, v.text...)
	default:
		dst = appendString(dst, v.text)
	}
	if types != nil && v.typeName() != impliedType(dst[start:]) {
		put(types, pointer, v.typeName())
	}
	return dst
}

func (v *value) appendItems(dst []byte, pointer string, types *map[string]string) []byte {
	brackets := "[]"
	if v.typ == mapType {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := range v.items {
		if i > 0 {
			dst = append(dst, ',')
		}
		step := strconv.Itoa(i)
		if v.typ == mapType {
			step = v.keys[i]
			dst = append(appendString(dst, step), ':')
		}
		var below string
		if types != nil {
			below = string(jsontext.Pointer(pointer).AppendToken(step))
		}
		dst = v.items[i].appendJSON(dst, below, types)
	}
	return append(dst, brackets[1])
}

func appendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // What is not UTF-8 is replaced.
	return dst
}

func appendTime(dst []byte, milliseconds string) []byte {
	n, _ := strconv.ParseInt(milliseconds, 10, 64) // A timestamp's text is always a number.
	if text, err := time.UnixMilli(n).UTC().MarshalJSON(); err == nil {
		return append(dst, text...)
	}
	return append(dst, milliseconds...)
}

// impliedType is the type of some JSON for which none is given.
func impliedType(json []byte) string {
	switch json[0] {
	case '"':
		return stringType
	case '[':
		return listType
	case '{':
		return mapType
	case 'n':
		return nullType
	case 't', 'f':
		return booleanType
	}
	if bytes.ContainsAny(json, ".eE") {
		return doubleType
	}
	return longType
}

func errBadType(typ string) error {
	return fmt.Errorf("its type %.40q is none of string, boolean, byte, short, int, long, ubyte, ushort, uint, ulong, float, double, "+
		"char, symbol, binary, timestamp, uuid and null, nor an encoding that export has written", typ)
}

var errExactEdited = errors.New("JSON cannot hold all of its type, so it cannot be edited: to make it plain JSON, remove its entry from the types")

// parseExact decodes a type that holds an encoding.
func parseExact(typ string) (value, error) {
	v := value{exact: typ}
	var err error
	if encoded, found := v.exactIn(amqpName); found {
		v, err = decodeAMQP(encoded)
	} else if encoded, found := v.exactIn(openWireName); found {
		v, err = decodeJMS(encoded)
	}
	if err != nil || v.typ == "" {
		return v, errBadType(typ)
	}
	v.exact = typ
	return v, nil
}

// parseText reads a header, or a text body.
func parseText(text, typ string) (value, error) {
	if !strings.Contains(typ, ":") {
		return parseScalar(text, typ, hex.DecodeString)
	}
	v, err := parseExact(typ)
	switch {
	case err != nil, v.headerText() == text:
		return v, err
	case v.typ == stringType:
		return value{typ: stringType, text: text}, nil
	}
	return v, errExactEdited
}

// parseScalar checks a text against its type, and spells it as value does.
func parseScalar(text, typ string, decodeBinary func(string) ([]byte, error)) (v value, err error) {
	v = value{typ: typ, text: text}
	switch typ {
	case stringType, symbolType:
	case nullType:
		if text != "" {
			v.typ = stringType // Somebody has filled it in.
		}
	case booleanType:
		if text != "true" && text != "false" {
			err = strconv.ErrSyntax
		}
	case charType:
		if utf8.RuneCountInString(text) != 1 {
			err = strconv.ErrSyntax
		}
	case binaryType:
		var data []byte
		data, err = decodeBinary(text)
		v.text = string(data)
	case uuidType:
		_, err = v.uuid()
	case floatType, doubleType:
		_, err = v.float()
	case timestampType:
		if t, failure := time.Parse(time.RFC3339, text); failure == nil {
			v.text = strconv.FormatInt(t.UnixMilli(), 10)
		}
		_, err = v.integer()
	default:
		if integerBits[typ] == 0 {
			return v, errBadType(typ)
		}
		_, err = v.integer()
	}
	if err != nil {
		return v, fmt.Errorf("%.40q is no %s: mend it, or change its entry in the types", text, typ)
	}
	return v, nil
}

// integer returns the bits of an integer or a timestamp.
func (v *value) integer() (int64, error) {
	if v.typ[0] == 'u' {
		n, err := strconv.ParseUint(v.text, 10, integerBits[v.typ])
		return int64(n), err
	}
	return strconv.ParseInt(v.text, 10, cmp.Or(integerBits[v.typ], 64))
}

func (v *value) float() (float64, error) {
	if v.typ == floatType {
		return strconv.ParseFloat(v.text, 32)
	}
	return strconv.ParseFloat(v.text, 64)
}

func (v *value) uuid() ([]byte, error) {
	const size = 16
	id, err := hex.DecodeString(strings.ReplaceAll(v.text, "-", ""))
	if len(id) != size {
		return nil, strconv.ErrSyntax
	}
	return id, err
}

// jsonParser reads a body of JSON, with the types that are given for its pointers.
type jsonParser struct {
	*jsontext.Decoder
	types map[string]string
}

func parseJSON(data []byte, types map[string]string) (value, error) {
	p := jsonParser{jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)), types}
	v, err := p.value("")
	if _, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax || errors.Is(err, io.EOF) {
		return v, fmt.Errorf("it is not JSON: %w", err)
	} else if err == nil && len(bytes.TrimSpace(data[p.InputOffset():])) > 0 {
		return v, errors.New("there is more after its JSON")
	}
	return v, err
}

func (p jsonParser) value(pointer string) (value, error) {
	typ := p.types[pointer]
	if next := p.PeekKind(); (next == '[' || next == '{') && !strings.Contains(typ, ":") {
		return p.items(pointer)
	}
	json, err := p.ReadValue()
	if err != nil {
		return value{}, err
	}
	v, err := parseLeaf(json, typ)
	if err != nil && pointer != "" {
		err = fmt.Errorf("at %.100q: %w", pointer, err)
	}
	return v, err
}

func (p jsonParser) items(pointer string) (value, error) {
	v, end := value{typ: listType}, jsontext.Kind(']')
	if p.PeekKind() == '{' {
		v.typ, end = mapType, '}'
	}
	if _, err := p.ReadToken(); err != nil {
		return v, err
	} else if p.StackDepth() > maxDepth {
		return v, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	for p.PeekKind() != end {
		step := strconv.Itoa(len(v.items))
		if v.typ == mapType {
			key, err := p.ReadToken()
			if err != nil {
				return v, err
			}
			step = key.String()
			v.keys = append(v.keys, step)
		}
		item, err := p.value(string(jsontext.Pointer(pointer).AppendToken(step)))
		if err != nil {
			return v, err
		}
		v.items = append(v.items, item)
	}
	_, err := p.ReadToken()
	return v, err
}

// parseLeaf reads a value that is not taken apart: a scalar, or one that has an exact encoding.
func parseLeaf(json jsontext.Value, typ string) (value, error) {
	if strings.Contains(typ, ":") {
		v, err := parseExact(typ)
		switch {
		case err != nil, sameJSON(v.appendJSON(nil, "", nil), json):
			return v, err
		case v.typ != stringType || json.Kind() != '"':
			return v, errExactEdited
		}
		typ = stringType
	}
	switch json.Kind() {
	case 'n':
		return value{typ: nullType}, nil
	case '"':
		text, _ := jsontext.AppendUnquote(nil, json) // The decoder has checked it.
		return parseScalar(string(text), cmp.Or(typ, stringType), base64.StdEncoding.DecodeString)
	}
	return parseScalar(string(json), cmp.Or(typ, impliedType(json)), base64.StdEncoding.DecodeString)
}

// sameJSON allows for a program that has written the same value in another way.
func sameJSON(a, b jsontext.Value) bool {
	b = b.Clone()
	keepNumbers := jsontext.CanonicalizeRawInts(false)
	return bytes.Equal(a, b) || a.Canonicalize(keepNumbers) == nil && b.Canonicalize(keepNumbers) == nil && bytes.Equal(a, b)
}
