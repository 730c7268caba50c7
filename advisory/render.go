package advisory

import (
	"slices"
	"strings"
)

// The transformations that subscribers get by default or ask for most.
const (
	AdvisoryJSON = "jms-advisory-json"
	AdvisoryXML  = "jms-advisory-xml"
	MapJSON      = "jms-map-json"
	MapXML       = "jms-map-xml"
)

// RenderBody returns a stored advisory as a subscriber's transformation asks, JSON by default, and the
// transformation header to send with it. JSON is returned as it is, with no copy.
func RenderBody(stored []byte, transformation string) (body []byte, header string) {
	return render(stored, transformation, AdvisoryJSON, AdvisoryXML, AdvisoryJSON)
}

// RenderMap is RenderBody for a stored Map, which is XML by default.
func RenderMap(stored []byte, transformation string) (body []byte, header string) {
	return render(stored, transformation, MapJSON, MapXML, MapXML)
}

// ConvertMap is RenderMap for a map that a client wrote in either syntax, which by default stays as it is.
func ConvertMap(written []byte, transformation string) (body []byte, header string) {
	own, other := MapJSON, "-xml"
	if isXML(written) {
		own, other = MapXML, "-json"
	}
	if strings.HasSuffix(transformation, other) {
		if m, err := DecodeMap(written); err == nil {
			return RenderMap(m.JSON(), transformation)
		}
	}
	return written, own
}

// IsFlatMap reports whether DecodeMap reads all that a text says: it is a map of nothing but simple values.
func IsFlatMap(data []byte) bool {
	e, err := parse(data)
	return err == nil && e.name == mapRoot && !slices.ContainsFunc(e.children, func(entry element) bool {
		return len(entry.children) != 2 || len(entry.children[0].children)+len(entry.children[1].children) > 0
	})
}

func render(stored []byte, asked, ownJSON, ownXML, fallback string) ([]byte, string) {
	switch asked {
	case AdvisoryJSON, MapJSON, "jms-object-json":
		return stored, asked
	case "jms-json":
		return stored, ownJSON
	case AdvisoryXML, MapXML, "jms-object-xml", "jms-byte":
	case "jms-xml":
		asked = ownXML
	default:
		return render(stored, fallback, ownJSON, ownXML, fallback)
	}
	e, err := parseJSON(stored)
	if err != nil {
		return stored, ownJSON // better the stored bytes than an empty body
	}
	return e.xml(), asked
}
