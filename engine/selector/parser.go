package selector

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
)

// parser descends through this grammar, loosest first:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [comparison sum | IS [NOT] NULL | [NOT] (BETWEEN sum AND sum | IN (strings) | LIKE string [ESCAPE string])]
//	sum       = product {(+ | -) product}
//	product   = signed {(* | / | %) signed}
//	signed    = (+ | -) signed | literal | name | REGEX(string, sum) | (or)
type parser struct {
	lexer
	maxDepth int
	depth    int
}

var (
	sums        = map[string]op{"+": opAdd, "-": opSubtract}
	products    = map[string]op{"*": opMultiply, "/": opDivide, "%": opRemainder}
	comparisons = map[string]op{"=": opEqual, "<>": opUnequal, "<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual}
)

func (p *parser) selector() *node {
	p.advance()
	if p.token.kind == endToken {
		return nil
	}
	root := p.or()
	if p.token.kind != endToken {
		p.expected("an operator or the end")
	}
	return p.condition(root)
}

func (p *parser) or() *node  { return p.chain(opOr, "OR", p.and) }
func (p *parser) and() *node { return p.chain(opAnd, "AND", p.not) }

func (p *parser) chain(op op, keyword string, operand func() *node) *node {
	operands := []*node{operand()}
	for p.accept(keyword) {
		operands = append(operands, operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	for _, n := range operands {
		p.condition(n)
	}
	return p.apply(op, operands...)
}

func (p *parser) not() *node {
	if p.accept("NOT") {
		return p.apply(opNot, p.condition(p.nested(p.not)))
	}
	return p.predicate()
}

func (p *parser) predicate() *node {
	left := p.sum()
	if op, found := p.acceptOneOf(comparisons); found {
		return p.comparison(op, left, p.sum())
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		p.expect("NULL")
		return p.negate(negated, p.apply(opIsNull, left))
	}
	switch negated := p.accept("NOT"); {
	case p.accept("BETWEEN"):
		return p.between(negated, left)
	case p.accept("IN"):
		return p.negate(negated, p.in(left))
	case p.accept("LIKE"):
		return p.negate(negated, p.like(left))
	case negated:
		p.expected("BETWEEN, IN or LIKE")
	}
	return left
}

func (p *parser) comparison(op op, left, right *node) *node {
	if op == opEqual || op == opUnequal {
		return p.apply(op, left, right)
	}
	return p.apply(op, p.number(left), p.number(right))
}

// between is spelled out as JMS defines it.
func (p *parser) between(negated bool, value *node) *node {
	low := p.sum()
	p.expect("AND")
	high := p.sum()
	if negated {
		return p.apply(opOr, p.comparison(opLess, value, low), p.comparison(opGreater, value, high))
	}
	return p.apply(opAnd, p.comparison(opGreaterOrEqual, value, low), p.comparison(opLessOrEqual, value, high))
}

func (p *parser) in(value *node) *node {
	n := p.apply(opIn, p.textual(value))
	n.set = map[string]bool{}
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		n.set[p.string().text] = true
	}
	p.expect(")")
	return n
}

func (p *parser) like(value *node) *node {
	n := p.apply(opLike, p.textual(value))
	var escape token
	pattern := p.pattern()
	if p.accept("ESCAPE") {
		escape = p.string()
		if utf8.RuneCountInString(escape.text) != 1 {
			p.fail(escape.at, "ESCAPE takes exactly one character")
		}
	}
	var err error
	n.pattern, err = compilePattern(pattern.text, escape.text)
	if err != nil {
		p.fail(pattern.at, "%v", err)
	}
	return n
}

func (p *parser) sum() *node     { return p.arithmetic(sums, p.product) }
func (p *parser) product() *node { return p.arithmetic(products, p.signed) }

func (p *parser) arithmetic(operators map[string]op, operand func() *node) *node {
	for left := operand(); ; {
		op, found := p.acceptOneOf(operators)
		if !found {
			return left
		}
		right := operand()
		if op != opAdd || !mayBeText(left) || !mayBeText(right) {
			left, right = p.number(left), p.number(right)
		}
		left = p.apply(op, left, right)
	}
}

func (p *parser) signed() *node {
	first := p.token
	if op, found := p.acceptOneOf(sums); found {
		if p.token.kind == numberToken {
			return p.numeral(first.at, first.text)
		}
		return p.apply(op, &node{literal: message.IntScalar(0), at: first.at}, p.number(p.nested(p.signed)))
	}
	switch {
	case first.kind == numberToken:
		return p.numeral(first.at, "")
	case first.kind == nameToken:
		return p.named(p.advance())
	case first.kind == stringToken:
		return &node{literal: message.StringScalar(p.advance().text), at: first.at}
	case p.accept("TRUE") || p.accept("FALSE"):
		return &node{literal: message.BoolScalar(first.text == "TRUE"), at: first.at}
	case p.accept("("):
		inner := p.nested(p.or)
		p.expect(")")
		return inner
	case first.text == "NULL":
		p.fail(first.at, "nothing can be compared with NULL: write IS NULL or IS NOT NULL")
	}
	p.expected("a name or a value")
	return &node{}
}

// named reads what begins with a name: a property, or one of ActiveMQ's extensions.
func (p *parser) named(name token) *node {
	switch {
	case p.token.kind == stringToken && slices.Contains([]string{"XPATH", "XQUERY"}, strings.ToUpper(name.text)):
		p.fail(name.at, "%s reads the body, which selectors do not: put the value in a header", name.text)
	case !p.accept("("):
	case strings.EqualFold(name.text, "REGEX"):
		return p.regex()
	default:
		p.fail(name.at, "there is no function %.40s: the only one is REGEX", name.text)
	}
	return &node{op: opProperty, name: name.text, at: name.at}
}

func (p *parser) regex() *node {
	pattern := p.pattern()
	p.expect(",")
	n := p.apply(opRegex, p.nested(p.sum))
	p.expect(")")
	var err error
	n.regex, err = regexp.Compile(pattern.text)
	if err != nil {
		p.fail(pattern.at, "%v", err)
	}
	return n
}

func (p *parser) pattern() token {
	pattern := p.string()
	if len(pattern.text) > MaxPatternLen {
		p.fail(pattern.at, "the pattern is longer than the limit of %d bytes", MaxPatternLen)
		pattern.text = ""
	}
	return pattern
}

func (p *parser) numeral(at int, sign string) *node {
	n := &node{literal: numberLiteral(sign, p.token.text), at: at}
	if n.literal.IsNull() {
		p.fail(at, "%v is not a number that fits in 64 bits", p.token)
	}
	p.advance()
	return n
}

// nested bounds the parser's own recursion, and apply that of a match.
func (p *parser) nested(parse func() *node) *node {
	p.depth++
	p.checkDepth(p.depth, p.token.at)
	n := parse()
	p.depth--
	return n
}

func (p *parser) apply(op op, operands ...*node) *node {
	n := &node{op: op, operands: operands, at: operands[0].at}
	for _, operand := range operands {
		n.height = max(n.height, operand.height+1)
	}
	p.checkDepth(n.height, n.at)
	return n
}

func (p *parser) checkDepth(depth, at int) {
	if depth > p.maxDepth {
		p.fail(at, "it is nested deeper than the limit of %d", p.maxDepth)
	}
}

func (p *parser) negate(negated bool, n *node) *node {
	if negated {
		return p.apply(opNot, n)
	}
	return n
}

func (p *parser) condition(n *node) *node { return p.require("a condition", n) }
func (p *parser) number(n *node) *node    { return p.require("a number", n) }
func (p *parser) textual(n *node) *node   { return p.require("a string", n) }

func mayBeText(n *node) bool {
	return n.op == opProperty || n.literal.IsText() || n.op == opAdd && mayBeText(n.operands[0]) && mayBeText(n.operands[1])
}

// require refuses an operand that can never have the wanted type.
func (p *parser) require(want string, n *node) *node {
	got := "a number"
	switch {
	case n.op == opProperty, n.op == opAdd && mayBeText(n) && want != "a condition":
		return n
	case n.op >= opEqual || n.literal.Type() == message.BoolType:
		got = "a condition"
	case n.literal.IsText():
		got = "a string"
	}
	if got != want {
		p.fail(n.at, "expected %s, found %s", want, got)
	}
	return n
}

func (p *parser) string() token {
	if p.token.kind != stringToken {
		p.expected("a string in single quotes")
	}
	return p.advance()
}

func (p *parser) accept(symbol string) bool {
	found := p.token.kind == symbolToken && p.token.text == symbol
	if found {
		p.advance()
	}
	return found
}

func (p *parser) acceptOneOf(operators map[string]op) (op, bool) {
	op, found := operators[p.token.text]
	return op, found && p.accept(p.token.text)
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.expected(symbol)
	}
}

func (p *parser) expected(what string) { p.fail(p.token.at, "expected %s, found %v", what, p.token) }
