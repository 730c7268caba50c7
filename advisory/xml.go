package advisory

import (
	"bytes"
	"encoding/xml"
	"strings"
)

// xml writes e indented, as XStream does.
func (e element) xml() []byte {
	var b bytes.Buffer
	e.writeXML(&b, 0)
	return b.Bytes()
}

func (e element) writeXML(b *bytes.Buffer, depth int) {
	b.WriteString("<" + e.name)
	if e.class != "" {
		b.WriteString(` class="`)
		escape(b, e.class)
		b.WriteByte('"')
	}
	if len(e.children) == 0 && e.text == "" && (e.name == nullRoot || e.name == mapRoot) {
		b.WriteString("/>")
		return
	}
	b.WriteByte('>')
	escape(b, e.text)
	for _, c := range e.children {
		indent(b, depth+1)
		c.writeXML(b, depth+1)
	}
	if len(e.children) > 0 {
		indent(b, depth)
	}
	b.WriteString("</" + e.name + ">")
}

func indent(b *bytes.Buffer, depth int) { b.WriteString("\n" + strings.Repeat("  ", depth)) }

func escape(b *bytes.Buffer, s string) {
	_ = xml.EscapeText(b, []byte(s)) // a Buffer does not fail
}

func parseXML(data []byte) (element, error) {
	d := xml.NewDecoder(bytes.NewReader(data))
	for {
		token, err := d.Token()
		if err != nil {
			return element{}, err
		}
		if start, ok := token.(xml.StartElement); ok {
			return readElement(d, start, 0)
		}
	}
}

func readElement(d *xml.Decoder, start xml.StartElement, depth int) (element, error) {
	e := element{name: start.Name.Local}
	if depth > maxDepth {
		return e, errTooDeep
	}
	for _, attribute := range start.Attr {
		if attribute.Name.Local == "class" {
			e.class = attribute.Value
		}
	}
	var content []byte
	for {
		token, err := d.Token()
		if err != nil {
			return e, err
		}
		switch token := token.(type) {
		case xml.CharData:
			content = append(content, token...)
		case xml.StartElement:
			child, err := readElement(d, token, depth+1)
			if err != nil {
				return e, err
			}
			e.children = append(e.children, child)
		case xml.EndElement:
			if len(e.children) == 0 {
				e.text = string(content)
			}
			return e, nil
		}
	}
}
