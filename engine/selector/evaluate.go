package selector

import (
	"cmp"
	"math"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// truth is ordered so that AND is the minimum, OR the maximum and NOT the negative.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

type op uint8

const (
	opLiteral op = iota
	opProperty

	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder

	opEqual // this and all that follow are conditions
	opUnequal
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opIsNull
	opIn
	opLike
	opRegex
	opForeign // the message did not come from the connection in literal
	opNot
	opAnd
	opOr
)

// node is one operator with its operands.
type node struct {
	op       op
	operands []*node
	literal  message.Scalar
	name     string
	set      map[string]bool
	pattern  pattern
	regex    *regexp.Regexp
	converts bool // any string may stand for a number or a boolean

	at, height int // for the parser's errors and limits
}

func (n *node) convert() {
	n.converts = true
	if n.name == message.TypeField.Header() {
		n.name = message.TypeHeader
	}
	for _, operand := range n.operands {
		operand.convert()
	}
}

func (n *node) test(m *message.Message) truth {
	switch n.op {
	case opForeign:
		return truthOf(int64(m.ID.Origin) != n.literal.Int())
	case opNot:
		return -n.operands[0].test(m)
	case opAnd:
		result := yes
		for i := 0; i < len(n.operands) && result != no; i++ {
			result = min(result, n.operands[i].test(m))
		}
		return result
	case opOr:
		result := no
		for i := 0; i < len(n.operands) && result != yes; i++ {
			result = max(result, n.operands[i].test(m))
		}
		return result
	}
	var scratch message.Scratch
	result := n.testValues(m, &scratch)
	scratch.Release()
	return result
}

func (n *node) testValues(m *message.Message, scratch *message.Scratch) truth {
	if n.op < opEqual {
		return asTruth(n.value(m, scratch))
	}
	left := n.operands[0].value(m, scratch)
	switch {
	case n.op == opIsNull:
		return truthOf(left.IsNull())
	case left.IsNull():
		return unknown
	case n.op == opIn:
		return truthOf(left.IsText() && n.set[left.String()])
	case n.op == opLike:
		return truthOf(left.IsText() && n.pattern.matches(left.String()))
	case n.op == opRegex:
		return truthOf(n.regex.MatchString(left.String()))
	}
	right := n.operands[1].value(m, scratch)
	if right.IsNull() {
		return unknown
	}
	if n.converts || m.Format == message.Lines {
		left, right = asHeader(left), asHeader(right)
	}
	return truthOf(compare(n.op, left, right))
}

// asHeader lets any string convert, as ActiveMQ does for STOMP: JMSPriority = '4' is true there.
func asHeader(v message.Scalar) message.Scalar {
	if v.IsText() {
		return message.HeaderScalar(v.String())
	}
	return v
}

func (n *node) value(m *message.Message, scratch *message.Scratch) message.Scalar {
	switch {
	case n.op == opLiteral:
		return n.literal
	case n.op == opProperty && n.converts:
		return asHeader(scratch.Property(m, n.name))
	case n.op == opProperty:
		return scratch.Property(m, n.name)
	case n.op == opAdd:
		return add(n.operands[0].value(m, scratch), n.operands[1].value(m, scratch))
	case n.op < opEqual:
		return calculate(n.op, asNumber(n.operands[0].value(m, scratch)), asNumber(n.operands[1].value(m, scratch)))
	}
	if result := n.test(m); result != unknown {
		return message.BoolScalar(result == yes)
	}
	return message.Scalar{}
}

// asTruth reads a boolean, or a header that spells one.
func asTruth(v message.Scalar) truth {
	switch {
	case v.Type() == message.BoolType:
		return truthOf(v.Bool())
	case v.Type() != message.HeaderType:
	case strings.EqualFold(v.String(), "true"):
		return yes
	case strings.EqualFold(v.String(), "false"):
		return no
	}
	return unknown
}

// compare is false for values of unlike types, as JMS asks. A header has no type, so it merely differs from
// a number or a boolean that it does not spell.
func compare(op op, left, right message.Scalar) bool {
	if op == opUnequal && (left.Type() == message.HeaderType || right.Type() == message.HeaderType) {
		return !compare(opEqual, left, right)
	}
	if op == opEqual || op == opUnequal {
		if left.IsText() && right.IsText() {
			return (left.String() == right.String()) == (op == opEqual)
		}
		if left.Type() == message.BoolType || right.Type() == message.BoolType {
			a, b := asTruth(left), asTruth(right)
			return a != unknown && b != unknown && (a == b) == (op == opEqual)
		}
	}
	left, right = asNumber(left), asNumber(right)
	switch {
	case left.IsNull() || right.IsNull():
		return false
	case bothInts(left, right):
		return order(op, left.Int(), right.Int())
	}
	return order(op, left.Float(), right.Float())
}

func order[T cmp.Ordered](op op, a, b T) bool {
	switch op {
	case opEqual:
		return a == b
	case opUnequal:
		return a != b
	case opLess:
		return a < b
	case opLessOrEqual:
		return a <= b
	case opGreater:
		return a > b
	default:
		return a >= b
	}
}

// add joins two texts, as ActiveMQ does, unless both can be read as numbers.
func add(a, b message.Scalar) message.Scalar {
	sum := calculate(opAdd, asNumber(a), asNumber(b))
	if !sum.IsNull() || !a.IsText() || !b.IsText() || len(a.String()) > MaxLen {
		return sum
	}
	return message.StringScalar(a.String() + b.String())
}

// calculate divides without rounding, as ActiveMQ does. Dividing by zero gives null.
func calculate(op op, a, b message.Scalar) message.Scalar {
	switch {
	case a.IsNull() || b.IsNull() || op >= opDivide && b.Float() == 0:
		return message.Scalar{}
	case op == opRemainder && bothInts(a, b):
		return message.IntScalar(a.Int() % b.Int())
	case op == opRemainder:
		return message.FloatScalar(math.Mod(a.Float(), b.Float()))
	case op == opDivide:
		return message.FloatScalar(a.Float() / b.Float())
	case bothInts(a, b):
		return message.IntScalar(combine(op, a.Int(), b.Int()))
	}
	return message.FloatScalar(combine(op, a.Float(), b.Float()))
}

func combine[T int64 | float64](op op, a, b T) T {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	default:
		return a * b
	}
}

func bothInts(a, b message.Scalar) bool {
	return a.Type() == message.IntType && b.Type() == message.IntType
}
