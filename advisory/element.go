package advisory

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// element is the tree that both of ActiveMQ's encodings spell out. Every body passes through it, so
// that each layout and each syntax is written once.
type element struct {
	name     string
	class    string // the Java class, where the name does not imply it
	text     string
	children []element
	bare     bool // JSON writes text without quotes
	listed   bool // JSON puts the element in an array even when it has no sibling of its name
}

// maxDepth is far beyond any real body, and bounds the recursion on a hostile one.
const maxDepth = 32

var errTooDeep = fmt.Errorf("it nests deeper than %d levels", maxDepth)

// parse reads JSON or XML, whichever data is.
func parse(data []byte) (element, error) {
	data = bytes.TrimSpace(data)
	switch {
	case len(data) == 0:
		return element{}, errors.New("it is empty")
	case isXML(data):
		return parseXML(data)
	default:
		return parseJSON(data)
	}
}

func isXML(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) }

// group makes an element of the children that are set.
func group(name string, children ...element) element {
	kept := children[:0]
	for _, c := range children {
		if c.name != "" {
			kept = append(kept, c)
		}
	}
	return element{name: name, children: kept}
}

func text(name, value string) element { return element{name: name, text: value} }

// optional is unset when its value is empty: ActiveMQ leaves such fields out.
func optional(name, value string) element {
	if value == "" {
		return element{}
	}
	return text(name, value)
}

func bare(name, value string) element { return element{name: name, text: value, bare: true} }

func flag(name string, value bool) element { return bare(name, strconv.FormatBool(value)) }

func signed(name string, value int64) element { return bare(name, strconv.FormatInt(value, 10)) }

func unsigned(name string, value uint64) element { return bare(name, strconv.FormatUint(value, 10)) }

func (e element) as(class string) element {
	e.class = class
	return e
}

// child returns the first child of that name, or an empty element.
func (e element) child(name string) element {
	for i := range e.children {
		if e.children[i].name == name {
			return e.children[i]
		}
	}
	return element{}
}

// The readers below give the zero value for a field that is missing or of another type, because
// fields come and go between versions of ActiveMQ.

func (e element) textOf(name string) string { return e.child(name).text }

func (e element) flagOf(name string) bool { return e.textOf(name) == "true" }

func (e element) signedOf(name string) int64 {
	n, _ := strconv.ParseInt(e.textOf(name), 10, 64)
	return n
}

func (e element) unsignedOf(name string) uint64 {
	n, _ := strconv.ParseUint(e.textOf(name), 10, 64)
	return n
}
