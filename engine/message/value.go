package message

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/sluicemq/sluice/advisory"
)

// Entries is a map, in the order in which it was written.
type Entries []Entry

// Entry is one key of a map with its value.
type Entry struct{ Key, Value any }

// EntriesOf converts a map that was written in one of ActiveMQ's text encodings.
func EntriesOf(m advisory.Map) Entries {
	entries := make(Entries, len(m))
	for i, entry := range m {
		entries[i] = Entry{entry.Key, entry.Value}
	}
	return entries
}

// Char is a single character.
type Char rune

func (c Char) String() string { return string(rune(c)) }

// MarshalText makes JSON show the character and not its number.
func (c Char) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// JMSValue gives a value of a map or a list the type that Java has for it. It reports false for what JMS cannot hold:
// a nested map or list, or a number that is too large.
func JMSValue(value any) (any, bool) {
	switch v := value.(type) {
	case []any, Entries:
		return value, false
	case uint8:
		return int16(v), true
	case uint16:
		return int32(v), true
	case uint32:
		return int64(v), true
	case uint64:
		if v > math.MaxInt64 {
			return v, false
		}
		return int64(v), true
	case time.Time:
		return v.UnixMilli(), true
	}
	return value, true
}

// AppendJSON appends a Content's Value, and keeps a map's order. A key that is no string, and a value that JSON lacks,
// becomes its text.
func AppendJSON(dst []byte, value any) []byte {
	switch value := value.(type) {
	case []any:
		dst = append(dst, '[')
		for i, item := range value {
			dst = AppendJSON(appendComma(dst, i), item)
		}
		return append(dst, ']')
	case Entries:
		dst = append(dst, '{')
		for i, entry := range value {
			dst = AppendJSON(appendComma(dst, i), fmt.Sprint(entry.Key))
			dst = AppendJSON(append(dst, ':'), entry.Value)
		}
		return append(dst, '}')
	}
	text, err := json.Marshal(value)
	if err != nil {
		return AppendJSON(dst, fmt.Sprint(value))
	}
	return append(dst, text...)
}

func appendComma(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}

// maxValues bounds the items of a body's maps and lists, each of which takes far more memory than its encoding.
const maxValues = 1 << 20

var errTooManyValues = fmt.Errorf("the body holds more than %d values", maxValues)
