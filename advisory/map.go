package advisory

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Map is a statistics reply, or a message's headers: typed entries in order.
type Map []Entry

// Entry is one key and its value, which is a string, int8 to int64, float32, float64, bool, []byte or nil.
type Entry struct {
	Key   string
	Value any
}

// String makes a text entry.
func String(key, value string) Entry { return Entry{key, value} }

// Long makes a 64-bit entry, which is what most counters are.
func Long[N ~int | ~int64 | ~uint32 | ~uint64](key string, value N) Entry {
	return Entry{key, int64(value)}
}

// Int makes a 32-bit entry.
func Int(key string, value int32) Entry { return Entry{key, value} }

// Double makes a floating-point entry.
func Double(key string, value float64) Entry { return Entry{key, value} }

// Bool makes a true-or-false entry.
func Bool(key string, value bool) Entry { return Entry{key, value} }

const mapRoot = "map"

// JSON encodes the map as jms-map-json, the form that a broker stores. It builds no tree, since a leader writes
// one for each destination and consumer at every poll.
func (m Map) JSON() []byte {
	if len(m) <= 1 { // which ActiveMQ writes without an array
		return element{name: mapRoot, children: m.entries()}.json()
	}
	const usualEntry = 48
	data := append(make([]byte, 0, usualEntry*len(m)), `{"`+mapRoot+`":{"entry":[`...)
	for _, entry := range m {
		pair := element{children: []element{text("string", entry.Key), typed(entry.Value)}}
		data = append(pair.appendValue(data), ',')
	}
	return append(data[:len(data)-1], "]}}"...)
}

// DecodeMap reads jms-map-json or jms-map-xml.
func DecodeMap(data []byte) (Map, error) {
	e, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("unreadable map: %w", err)
	}
	if e.name != mapRoot {
		return nil, fmt.Errorf("unreadable map: its root is %.40q", e.name)
	}
	return readEntries(e), nil
}

// Value returns the value of key, or nil.
func (m Map) Value(key string) any {
	for _, entry := range m {
		if entry.Key == key {
			return entry.Value
		}
	}
	return nil
}

// Text returns the value of key if it is a string, or else "".
func (m Map) Text(key string) string {
	s, _ := m.Value(key).(string)
	return s
}

// Number returns the value of key, and whether it is a whole number.
func (m Map) Number(key string) (int64, bool) {
	switch n := m.Value(key).(type) {
	case int64:
		return n, true
	case int32:
		return int64(n), true
	}
	return 0, false
}

// Count returns the value of key if it is a whole number, and never less than 0: ActiveMQ's counters can dip below.
func (m Map) Count(key string) int64 {
	n, _ := m.Number(key)
	return max(n, 0)
}

// Flag reports whether the value of key is true.
func (m Map) Flag(key string) bool { return m.Value(key) == true }

func (m Map) entries() []element {
	entries := make([]element, len(m))
	for i, entry := range m {
		entries[i] = group("entry", text("string", entry.Key), typed(entry.Value))
	}
	return entries
}

func typed(value any) element {
	switch v := value.(type) {
	case nil:
		return text(nullRoot, "")
	case string:
		return text("string", v)
	case int64:
		return signed("long", v)
	case int32:
		return signed("int", int64(v))
	case bool:
		return flag("boolean", v)
	case int16:
		return signed("short", int64(v))
	case int8:
		return signed("byte", int64(v))
	case float64:
		return fraction("double", v, 64)
	case float32:
		return fraction("float", float64(v), 32)
	case []byte:
		return text("byte-array", base64.StdEncoding.EncodeToString(v))
	}
	return text("string", fmt.Sprint(value))
}

// fraction quotes a number that is not finite, for which JSON has no bare word.
func fraction(name string, v float64, bits int) element {
	return element{name: name, text: strconv.FormatFloat(v, 'f', -1, bits), bare: !math.IsNaN(v) && !math.IsInf(v, 0)}
}

func readEntries(e element) Map {
	m := slices.Grow(Map(nil), len(e.children))
	for _, entry := range e.children {
		if len(entry.children) == 2 {
			m = append(m, Entry{entry.children[0].text, readTyped(entry.children[1])})
		}
	}
	return m
}

// readTyped keeps as text whatever does not fit its declared type.
func readTyped(e element) any {
	switch e.name {
	case nullRoot:
		return nil
	case "boolean":
		return e.text == "true"
	case "long":
		if n, err := strconv.ParseInt(e.text, 10, 64); err == nil {
			return n
		}
	case "int":
		if n, err := strconv.ParseInt(e.text, 10, 32); err == nil {
			return int32(n)
		}
	case "short":
		if n, err := strconv.ParseInt(e.text, 10, 16); err == nil {
			return int16(n)
		}
	case "byte":
		if n, err := strconv.ParseInt(e.text, 10, 8); err == nil {
			return int8(n)
		}
	case "double":
		if f, err := strconv.ParseFloat(e.text, 64); err == nil {
			return f
		}
	case "float":
		if f, err := strconv.ParseFloat(e.text, 32); err == nil {
			return float32(f)
		}
	case "byte-array":
		if data, err := base64.StdEncoding.DecodeString(e.text); err == nil {
			return data
		}
	}
	return e.text
}
