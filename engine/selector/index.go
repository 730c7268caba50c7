package selector

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/message"
)

// Index finds the selectors that match a message without trying them all. It files each under something that a
// message must have in order to match: a property's value, one of several, a piece of text, or a number within bounds. Only the
// selectors that demand nothing of the kind are tried on every message.
//
// The zero value is empty. One goroutine at a time may use it.
type Index[T comparable] struct {
	all        []T // without a selector
	entries    map[T]*entry[T]
	others     []*entry[T]
	byProperty []*propertyIndex[T]
	matches    uint64 // counts the calls of Match
}

type entry[T any] struct {
	selector *Selector
	value    T
	demands  []demand // a message that matches meets at least one
	triedIn  uint64
}

// demand is one thing that a property must do: equal a text, contain a piece of text, or lie within bounds.
type demand struct {
	name, text      string
	isText, isPiece bool
	low, high       float64
}

// propertyIndex holds the entries that are filed under one property.
type propertyIndex[T any] struct {
	name    string
	texts   map[string][]*entry[T]
	pieces  map[string][]*entry[T]
	numbers map[float64][]*entry[T]
	ranges  []bounded[T]
}

type bounded[T any] struct {
	low, high float64
	entry     *entry[T]
}

// Empty reports whether nothing is filed.
func (x *Index[T]) Empty() bool { return len(x.all) == 0 && len(x.entries) == 0 }

// Add files a value, which must not be there yet, under a selector, which may be nil.
func (x *Index[T]) Add(s *Selector, value T) {
	if s == nil {
		x.all = append(x.all, value)
		return
	}
	e := &entry[T]{selector: s, value: value, demands: x.demandsOf(s.root)}
	if x.entries == nil {
		x.entries = map[T]*entry[T]{}
	}
	x.entries[value] = e
	if e.demands == nil {
		x.others = append(x.others, e)
	}
	for _, d := range e.demands {
		on := x.find(d.name)
		if on == nil {
			on = &propertyIndex[T]{name: d.name, texts: map[string][]*entry[T]{}, pieces: map[string][]*entry[T]{}, numbers: map[float64][]*entry[T]{}}
			x.byProperty = append(x.byProperty, on)
		}
		switch {
		case d.isPiece:
			on.pieces[d.text] = append(on.pieces[d.text], e)
		case d.isText:
			on.texts[d.text] = append(on.texts[d.text], e)
		case d.low == d.high:
			on.numbers[d.low] = append(on.numbers[d.low], e)
		default:
			on.ranges = append(on.ranges, bounded[T]{d.low, d.high, e})
		}
	}
}

// Remove undoes Add.
func (x *Index[T]) Remove(value T) {
	e := x.entries[value]
	if e == nil {
		x.all = without(x.all, value)
		return
	}
	delete(x.entries, value)
	if e.demands == nil {
		x.others = without(x.others, e)
	}
	for _, d := range e.demands {
		on := x.find(d.name)
		switch {
		case d.isPiece:
			unfile(on.pieces, d.text, e)
		case d.isText:
			unfile(on.texts, d.text, e)
		case d.low == d.high:
			unfile(on.numbers, d.low, e)
		default:
			on.ranges = without(on.ranges, bounded[T]{d.low, d.high, e})
		}
		if len(on.texts)+len(on.pieces)+len(on.numbers)+len(on.ranges) == 0 {
			x.byProperty = without(x.byProperty, on)
		}
	}
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func unfile[K, T comparable](lists map[K][]T, key K, item T) {
	lists[key] = without(lists[key], item)
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}

func (x *Index[T]) find(name string) *propertyIndex[T] {
	if i := slices.IndexFunc(x.byProperty, func(s *propertyIndex[T]) bool { return s.name == name }); i >= 0 {
		return x.byProperty[i]
	}
	return nil
}

// Match appends to dst the values whose selectors match m, each once.
func (x *Index[T]) Match(dst []T, m *message.Message) []T {
	dst = append(dst, x.all...)
	if len(x.entries) == 0 {
		return dst
	}
	x.matches++
	dst = x.try(dst, m, x.others...)
	var scratch message.Scratch
	for _, on := range x.byProperty {
		value := scratch.Property(m, on.name)
		if value.IsText() {
			dst = x.try(dst, m, on.texts[value.String()]...)
		} else if !value.IsNull() { // a text may stand for a number
			for _, entries := range on.texts {
				dst = x.try(dst, m, entries...)
			}
		}
		if len(on.pieces) > 0 && value.IsText() {
			dst = x.tryPieces(dst, m, on, value.String())
		}
		if len(on.numbers)+len(on.ranges) == 0 {
			continue
		}
		value = asNumber(asHeader(value))
		if value.IsNull() {
			continue
		}
		number := value.Float()
		dst = x.try(dst, m, on.numbers[number]...)
		for _, r := range on.ranges {
			if r.low <= number && number <= r.high {
				dst = x.try(dst, m, r.entry)
			}
		}
	}
	scratch.Release()
	return dst
}

func (x *Index[T]) tryPieces(dst []T, m *message.Message, on *propertyIndex[T], text string) []T {
	for ; text != ""; text = text[1:] {
		for n := 1; n <= min(maxPiece, len(text)); n++ {
			dst = x.try(dst, m, on.pieces[text[:n]]...)
		}
	}
	return dst
}

func (x *Index[T]) try(dst []T, m *message.Message, entries ...*entry[T]) []T {
	for _, e := range entries {
		if e.triedIn != x.matches {
			e.triedIn = x.matches
			if e.selector.Matches(m) {
				dst = append(dst, e.value)
			}
		}
	}
	return dst
}

// demandsOf lists demands of which a message must meet one to make a condition true, or is nil if it knows none.
func (x *Index[T]) demandsOf(n *node) (demands []demand) {
	switch n.op {
	case opAnd:
		return x.rarest(n.operands)
	case opOr:
		for _, operand := range n.operands {
			more := x.demandsOf(operand)
			if more == nil {
				return nil
			}
			demands = append(demands, more...)
		}
	case opIn:
		if property := n.operands[0]; property.op == opProperty {
			for text := range n.set {
				demands = append(demands, demand{name: property.name, text: text, isText: true})
			}
		}
	case opLike:
		if property := n.operands[0]; property.op == opProperty {
			return x.rarestPiece(property.name, n.pattern)
		}
	case opEqual, opLess, opLessOrEqual, opGreater, opGreaterOrEqual:
		return compared(n)
	default:
	}
	return demands
}

// rarest looks at conditions that must all hold, and picks the one that the fewest selectors share so far.
func (x *Index[T]) rarest(conditions []*node) (best []demand) {
	least, bounds := math.MaxInt, map[string]demand{}
	for _, condition := range conditions {
		demands := x.demandsOf(condition)
		if len(demands) == 1 && !demands[0].isText { // two bounds on one property make a range
			d := &demands[0]
			if other, bounded := bounds[d.name]; bounded {
				d.low, d.high = max(d.low, other.low), min(d.high, other.high)
			}
			bounds[d.name] = *d
		}
		if cost := x.cost(demands); demands != nil && cost <= least {
			best, least = demands, cost
		}
	}
	return best
}

// rarestPiece picks the literal piece of a LIKE pattern that is likely to make Match try the fewest selectors.
func (x *Index[T]) rarestPiece(name string, p pattern) (best []demand) {
	least := math.MaxInt
	for _, piece := range p.pieces() {
		demands := []demand{{name: name, text: piece, isText: true, isPiece: true}}
		if cost := x.cost(demands); cost < least {
			best, least = demands, cost
		}
	}
	return best
}

// cost guesses how many selectors Match would try together with one that is filed under these demands.
func (x *Index[T]) cost(demands []demand) (n int) {
	for _, d := range demands {
		switch on := x.find(d.name); {
		case math.IsInf(d.low, 0) || math.IsInf(d.high, 0):
			n += 2 + len(x.entries)/2
		case !d.isText && d.low != d.high:
			n += 1 + len(x.entries)/64 // bounds are looked through, but much faster than selectors
		// A short piece is found in many texts, so it is costly even if no other selector has it yet.
		case d.isPiece:
			n += 1 + len(x.entries)>>(2*len(d.text))
			if on != nil {
				n += len(on.pieces[d.text])
			}
		case on == nil:
		case d.isText:
			n += len(on.texts[d.text])
		default:
			n += len(on.numbers[d.low])
		}
	}
	return n
}

// compared is the demand of a comparison between a property and a literal. Its bounds are closed, because a large
// integer is rounded on the way.
func compared(n *node) []demand {
	property, literal, below := n.operands[0], n.operands[1], n.op == opLess || n.op == opLessOrEqual
	if property.op == opLiteral {
		property, literal, below = literal, property, !below
	}
	switch value := literal.literal; {
	case property.op != opProperty || literal.op != opLiteral:
	case n.op == opEqual && value.IsText():
		return []demand{{name: property.name, text: value.String(), isText: true}}
	case !isNumber(value):
	case n.op == opEqual:
		return []demand{{name: property.name, low: value.Float(), high: value.Float()}}
	case below:
		return []demand{{name: property.name, low: math.Inf(-1), high: value.Float()}}
	default:
		return []demand{{name: property.name, low: value.Float(), high: math.Inf(1)}}
	}
	return nil
}
