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

// jsonReader gathers the children of all open elements on one stack, so that each gets a slice of just its size.
type jsonReader struct {
	jsontext.Decoder
	stack []element
}

var jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}

func parseJSON(data []byte) (element, error) {
	r := jsonReaders.Get().(*jsonReader)
	defer jsonReaders.Put(r)
	r.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	r.stack = r.stack[:0]
	if err := r.readMember(new(string), ""); err != nil {
		return element{}, err
	}
	if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
		return element{}, errors.New("text follows its end")
	}
	if top := r.stack; len(top) != 1 || top[0].listed || len(top[0].children) != 1 {
		return element{}, errors.New("it is not an object with one member")
	}
	return r.stack[0].children[0], nil
}

// readMember reads one value onto the stack: a child, or a child for each item of an array. class is its parent's.
func (r *jsonReader) readMember(class *string, name string) error {
	if r.StackDepth() > maxDepth {
		return errTooDeep
	}
	token, err := r.ReadToken()
	if err != nil {
		return err
	}
	child := element{name: name}
	switch kind := token.Kind(); {
	case kind == '[':
		return r.readItems(class, name)
	case kind == '{':
		child.class, child.children, err = r.readMembers()
	case name == classKey:
		*class = token.String()
		return nil
	case kind != 'n':
		// A number keeps its digits as written, since ActiveMQ turns names such as "1.50" into numbers.
		child.text, child.bare = token.String(), kind != '"'
	}
	r.stack = append(r.stack, child)
	return err
}

func (r *jsonReader) readItems(class *string, name string) error {
	first := len(r.stack)
	for r.PeekKind() != ']' {
		if err := r.readMember(class, name); err != nil {
			return err
		}
	}
	if first < len(r.stack) {
		r.stack[first].listed = true
	}
	_, err := r.ReadToken()
	return err
}

func (r *jsonReader) readMembers() (class string, children []element, err error) {
	for first := len(r.stack); ; {
		token, err := r.ReadToken()
		if err != nil || token.Kind() == '}' {
			children, r.stack = append(children, r.stack[first:]...), r.stack[:first]
			return class, children, err
		}
		if err := r.readMember(&class, token.String()); err != nil {
			return "", nil, err
		}
	}
}
