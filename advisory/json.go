package advisory

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// classKey is how JSON spells XML's class attribute.
const classKey = "@class"

// json writes e as the only member of an object.
func (e element) json() []byte {
	return element{children: []element{e}}.appendValue(make([]byte, 0, 512))
}

func (e element) appendValue(dst []byte) []byte {
	switch {
	case e.bare:
		return append(dst, e.text...)
	case len(e.children) == 0 && e.class == "":
		return appendQuoted(dst, e.text)
	}
	dst = append(dst, '{')
	if e.class != "" {
		dst = append(appendQuoted(append(dst, `"`+classKey+`":`...), e.class), ',')
	}
	for rest := e.children; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].name == rest[0].name {
			n++
		}
		dst = append(appendMember(dst, rest[:n]), ',')
		rest = rest[n:]
	}
	dst[len(dst)-1] = '}'
	return dst
}

// appendMember writes siblings of one name, which become an array.
func appendMember(dst []byte, siblings []element) []byte {
	dst = append(appendQuoted(dst, siblings[0].name), ':')
	if len(siblings) == 1 && !siblings[0].listed {
		return siblings[0].appendValue(dst)
	}
	dst = append(dst, '[')
	for _, s := range siblings {
		dst = append(s.appendValue(dst), ',')
	}
	dst[len(dst)-1] = ']'
	return dst
}

func appendQuoted(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // its only error reports invalid UTF-8, which it has replaced
	return dst
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

func parseJSON(data []byte) (element, error) {
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	d.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var document element
	if err := document.readMember(d, ""); err != nil {
		return element{}, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return element{}, errors.New("text follows its end")
	}
	if top := document.children; len(top) != 1 || top[0].listed || len(top[0].children) != 1 {
		return element{}, errors.New("it is not an object with one member")
	}
	return document.children[0].children[0], nil
}

// readMember reads one value into e: a child, or a child for each item of an array.
func (e *element) readMember(d *jsontext.Decoder, name string) error {
	if d.StackDepth() > maxDepth {
		return errTooDeep
	}
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	child := element{name: name}
	switch kind := token.Kind(); {
	case kind == '[':
		return e.readItems(d, name)
	case kind == '{':
		err = child.readMembers(d)
	case name == classKey:
		e.class = token.String()
		return nil
	case kind != 'n':
		// A number keeps its digits as written, since ActiveMQ turns names such as "1.50" into numbers.
		child.text, child.bare = token.String(), kind != '"'
	}
	e.children = append(e.children, child)
	return err
}

func (e *element) readItems(d *jsontext.Decoder, name string) error {
	first := len(e.children)
	for d.PeekKind() != ']' {
		if err := e.readMember(d, name); err != nil {
			return err
		}
	}
	if first < len(e.children) {
		e.children[first].listed = true
	}
	_, err := d.ReadToken()
	return err
}

func (e *element) readMembers(d *jsontext.Decoder) error {
	for {
		token, err := d.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		if err := e.readMember(d, token.String()); err != nil {
			return err
		}
	}
}
