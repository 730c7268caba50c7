package advisory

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
