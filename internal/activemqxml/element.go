package activemqxml

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxDepth = 100

// element is an XML element that remembers what has been read of it, so that all the rest can be reported.
// Names have no namespace. A nil element is an absent one, and reads as empty.
type element struct {
	name       string
	line       int
	text       string
	attributes []*attribute
	children   []*element
	read       bool
}

type attribute struct {
	name, value string
	read        bool
}

// parse reads a document in the encoding that its byte order mark or its declaration names.
func parse(r io.Reader) (*element, error) {
	decoder := xml.NewDecoder(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = func(label string, text io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf-16") { // The byte order mark has had it decoded already.
			return text, nil
		}
		return charset.NewReaderLabel(label, text)
	}
	open := []*element{{}}
	for {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return open[0], nil
		} else if err != nil {
			return nil, err
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth {
				return nil, fmt.Errorf("line %d: elements nest deeper than %d levels", line, maxDepth)
			}
			child := newElement(token, line)
			parent.children = append(parent.children, child)
			open = append(open, child)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			if parent.text == "" {
				parent.text = strings.TrimSpace(string(token))
			}
		}
	}
}

func newElement(start xml.StartElement, line int) *element {
	e := &element{name: start.Name.Local, line: line}
	for _, a := range start.Attr {
		if a.Name.Space == "" && a.Name.Local != "xmlns" && a.Name.Local != "id" {
			e.attributes = append(e.attributes, &attribute{name: a.Name.Local, value: a.Value})
		}
	}
	return e
}

// find returns the elements with one of the names, at any depth below e. It marks them as read, and those that hold them.
func (e *element) find(names ...string) (found []*element) {
	if e == nil {
		return nil
	}
	for _, child := range e.children {
		below := []*element{child}
		if !slices.Contains(names, child.name) {
			below = child.find(names...)
		}
		child.read = child.read || len(below) > 0
		found = append(found, below...)
	}
	return found
}

// first is the first element that find returns, or nil. The others stay unread.
func (e *element) first(name string) *element {
	if e == nil {
		return nil
	}
	for _, child := range e.children {
		found := child
		if child.name != name {
			found = child.first(name)
		}
		if found != nil {
			child.read = true
			return found
		}
	}
	return nil
}

// peek returns an attribute as it is written, and leaves it unread.
func (e *element) peek(name string) *attribute {
	if e == nil {
		return nil
	}
	for _, a := range e.attributes {
		if a.name == name {
			return a
		}
	}
	return nil
}

// holds reports whether an element below e has the word in its name or its class. It marks nothing as read.
func (e *element) holds(word string) bool {
	return e != nil && slices.ContainsFunc(e.children, func(child *element) bool {
		class := child.peek("class")
		return strings.Contains(child.name, word) || class != nil && strings.Contains(class.value, word) || child.holds(word)
	})
}

// String names the element as a person would look for it. It shows no attribute that could hold a secret.
func (e *element) String() string {
	for _, key := range []string{"name", "queue", "topic", "physicalName", "username", "resource", "class"} {
		if a := e.peek(key); a != nil {
			return fmt.Sprintf("<%s %s=%.100q>", e.name, key, a.value)
		}
	}
	return "<" + e.name + ">"
}
