package message

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// MaxSectionPrefix is room for what precedes the content of any AMQP section.
const MaxSectionPrefix = 48

// Unwrapper takes the content of a Text or Bytes message out of its AMQP body sections. The stored
// body is fed in pieces, cut anywhere. The zero value is ready.
type Unwrapper struct {
	left   int64 // of the present section's content
	over   bool  // the footer has begun
	held   int
	prefix [MaxSectionPrefix]byte
}

// Append appends the content that the next piece holds.
func (u *Unwrapper) Append(dst, piece []byte) []byte {
	for len(piece) > 0 && !u.over {
		if u.left == 0 {
			piece = piece[u.readPrefix(piece):]
			continue
		}
		n := min(u.left, int64(len(piece)))
		dst, piece, u.left = append(dst, piece[:n]...), piece[n:], u.left-n
	}
	return dst
}

// readPrefix returns how much of piece belongs to the prefix of the next section.
func (u *Unwrapper) readPrefix(piece []byte) int {
	before := u.held
	u.held += copy(u.prefix[before:], piece)
	section, err := amqptype.ReadPrefix(u.prefix[:u.held])
	if err != nil {
		u.over = u.held == len(u.prefix)
		return u.held - before
	}
	u.left, u.over, u.held = section.Size, section.Descriptor == amqptype.Footer, 0
	return section.Len - before
}

// AMQPMap is an AMQP map, in the order in which it was written.
type AMQPMap []AMQPEntry

// AMQPEntry is one key of an AMQPMap with its value.
type AMQPEntry struct{ Key, Value any }

// spareValues is how many more values than bytes a body may have. Only arrays of nulls and the like,
// whose elements take no room, can have more.
const spareValues = 1 << 16

var errTooManyValues = errors.New("the body's arrays hold too many empty elements")

// AMQPValue is the body of a message of kind Value as nil, bool, int8 to int64, uint8 to uint64, float32,
// float64, string, []byte, time.Time, []any or AMQPMap. Sequences are joined to one []any, descriptors are
// dropped, and a symbol, char, uuid or decimal is a string. Strings and bytes point into body.
func AMQPValue(body []byte) (any, error) {
	if err := new(amqptype.Checker).Check(body); err != nil {
		return nil, err
	}
	var result any
	budget := len(body) + spareValues
	for r := amqptype.NewReader(body); r.More(); {
		switch section, content := r.Described(); section {
		case amqptype.BodyValue:
			result = goValue(content, &budget)
		case amqptype.Sequence:
			items, _ := result.([]any)
			result = appendItems(items, content, &budget)
		}
	}
	if budget < 0 {
		return nil, errTooManyValues
	}
	return result, nil
}

func appendItems(items []any, list amqptype.Value, budget *int) []any {
	if items == nil {
		items = []any{}
	}
	for r := list.Items(); r.More() && *budget >= 0; *budget-- {
		items = append(items, goValue(r.Next(), budget))
	}
	return items
}

func goValue(v amqptype.Value, budget *int) any {
	for v.Code == amqptype.Described {
		_, v = v.Describe()
	}
	switch {
	case v.Code.IsList(), v.Code.IsArray():
		return appendItems(nil, v, budget)
	case v.Code.IsMap():
		items := appendItems(nil, v, budget)
		entries := make(AMQPMap, len(items)/2)
		for i := range entries {
			entries[i] = AMQPEntry{items[2*i], items[2*i+1]}
		}
		return entries
	case v.Code.IsBinary():
		return v.Data
	}
	return goScalar(v)
}

func goScalar(v amqptype.Value) any {
	scalar := ScalarOf(v)
	switch n := scalar.Int(); v.Code {
	case amqptype.Null:
		return nil
	case amqptype.True, amqptype.False, amqptype.Boolean:
		return scalar.Bool()
	case amqptype.Byte:
		return int8(n)
	case amqptype.Short:
		return int16(n)
	case amqptype.SmallInt, amqptype.Int:
		return int32(n)
	case amqptype.SmallLong, amqptype.Long:
		return n
	case amqptype.Ubyte:
		return uint8(n)
	case amqptype.Ushort:
		return uint16(n)
	case amqptype.Uint0, amqptype.SmallUint, amqptype.Uint:
		return uint32(n)
	case amqptype.Ulong0, amqptype.SmallUlong, amqptype.Ulong:
		unsigned, _ := v.Uint()
		return unsigned
	case amqptype.Float:
		return float32(scalar.Float())
	case amqptype.Double:
		return scalar.Float()
	case amqptype.Timestamp:
		return time.UnixMilli(n).UTC()
	}
	return scalar.String()
}
