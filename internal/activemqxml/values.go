package activemqxml

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// placeholder matches Spring's ${name} and ${name:default}.
var placeholder = regexp.MustCompile(`\$\{([^}:]*)(:[^}]*)?\}`)

// readPlaceholders loads the properties files that Spring is told to fill the placeholders from.
func (im *importer) readPlaceholders(beans *element) {
	home := filepath.Join(im.dir, "..")
	im.values = map[string]string{"activemq.conf": im.dir, "activemq.base": home, "activemq.home": home}
	for _, e := range beans.children {
		if class := e.peek("class"); e.name == "property-placeholder" || class != nil && strings.Contains(class.value, "PlaceholderConfigurer") {
			e.read = true
			im.readLocations(e)
		}
	}
}

func (im *importer) readLocations(e *element) {
	texts := []string{e.text}
	for _, a := range e.attributes {
		texts = append(texts, a.value)
	}
	for location := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		location, _ = im.expand(strings.TrimSpace(location))
		if strings.HasSuffix(location, ".properties") {
			maps.Copy(im.values, im.readProperties(e, strings.TrimPrefix(strings.TrimPrefix(location, "file:"), "classpath:")))
		}
	}
	for _, child := range e.children {
		im.readLocations(child)
	}
	e.attributes, e.children = nil, nil
}

// readProperties reads a Java properties file that an element names, or notes why it cannot.
func (im *importer) readProperties(from *element, path string) map[string]string {
	text, err := im.readFile(path)
	var loaded *properties.Properties
	if err == nil {
		loaded, err = (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	}
	if err != nil {
		im.note(from, "%s cannot be read: %v", filepath.Base(path), err)
		return nil
	}
	return loaded.Map()
}

// readFile reads a file that lies beside the configuration. Java takes it for Latin-1.
func (im *importer) readFile(path string) ([]byte, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(im.dir, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(transform.NewReader(io.LimitReader(file, MaxSize), unicode.BOMOverride(charmap.ISO8859_1.NewDecoder())))
}

// expand fills in placeholders from the properties files and the environment, and names one that has no value.
func (im *importer) expand(text string) (expanded, missing string) {
	expanded = placeholder.ReplaceAllStringFunc(text, func(whole string) string {
		parts := placeholder.FindStringSubmatch(whole)
		if value, found := im.values[parts[1]]; found {
			return value
		}
		if value, found := os.LookupEnv(parts[1]); found {
			return value
		}
		if parts[2] == "" {
			missing = whole
		}
		return strings.TrimPrefix(parts[2], ":")
	})
	return expanded, missing
}

// exact reads an attribute. It is fallback if that is absent, and empty if a placeholder in it has no value.
func (im *importer) exact(e *element, name, fallback string) string {
	a := e.peek(name)
	if a == nil {
		return fallback
	}
	value, missing := im.expand(a.value)
	if missing != "" {
		value = ""
		if !a.read {
			im.note(e, "its %s needs %.100s: set a variable of that name, and import again", name, missing)
		}
	}
	a.read = true
	return value
}

// text is exact without the spaces around the value.
func (im *importer) text(e *element, name, fallback string) string {
	return strings.TrimSpace(im.exact(e, name, fallback))
}

// list reads an attribute whose items are separated by commas.
func (im *importer) list(e *element, name string) []string { return splitList(im.text(e, name, "")) }

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item := strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// flag takes the words that Spring takes.
func (im *importer) flag(e *element, name string, fallback bool) bool {
	switch value := strings.ToLower(im.text(e, name, "")); value {
	case "true", "on", "yes", "1":
		return true
	case "false", "off", "no", "0":
		return false
	case "":
	default:
		im.note(e, "its %s is %.40q, which is neither true nor false, so %v is assumed", name, value, fallback)
	}
	return fallback
}

func (im *importer) number(e *element, name string, fallback int64) int64 {
	value := im.text(e, name, "")
	n, err := strconv.ParseInt(value, 10, 64)
	if err == nil {
		return n
	}
	if value != "" {
		im.note(e, "its %s is %.40q, which is not a whole number, so %d is assumed", name, value, fallback)
	}
	return fallback
}

// binarySize matches ActiveMQ's sizes, whose units are powers of 1024.
var binarySize = regexp.MustCompile(`(?i)^(\d+)\s*([kmg])b?$`)

// size respells a size in Sluice's units.
func size(text string) string {
	if parts := binarySize.FindStringSubmatch(text); parts != nil {
		return parts[1] + strings.ToUpper(parts[2]) + "iB"
	}
	return text
}
