// Package selector compiles and evaluates JMS message selectors.
//
// A selector is compiled once and never changes, so any goroutine may use it. Matching allocates nothing
// unless it joins strings, never fails, and follows SQL's three-valued logic: a message matches only if the selector is true of it.
// The text of a STOMP header is read as a number or a boolean wherever it is compared with one.
package selector

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
)

// Limits on a selector, which bound the work of one match.
const (
	MaxLen        = 64 << 10 // bytes
	MaxDepth      = 200      // of nested operators and parentheses; a run of ANDs or ORs counts once
	MaxPatternLen = 1 << 10  // bytes of one LIKE or REGEX pattern
)

// convertPrefix is how ActiveMQ's clients ask for strings to be read as numbers.
const convertPrefix = "convert_string_expressions:"

// Selector is a compiled selector. Nil matches every message.
type Selector struct {
	root *node
	// faulted says that an internal fault has been logged already.
	faulted atomic.Bool
}

// Error says where and why a selector is invalid.
type Error struct {
	Position int // in characters, from 1
	Reason   string
}

func (e *Error) Error() string {
	return fmt.Sprintf("invalid selector at position %d: %s", e.Position, e.Reason)
}

// Compile returns nil for a blank text, as JMS asks, and an *Error for an invalid one.
func Compile(text string) (*Selector, error) { return CompileWithin(text, MaxDepth) }

// CompileWithin is Compile with a lower limit than MaxDepth, unless that is zero.
func CompileWithin(text string, maxDepth int) (*Selector, error) {
	p := parser{lexer: lexer{text: strings.Clone(text)}, maxDepth: cmp.Or(maxDepth, MaxDepth)}
	if strings.HasPrefix(text, convertPrefix) {
		p.at = len(convertPrefix)
	}
	if len(text) > MaxLen {
		p.fail(MaxLen, "it is longer than the limit of %d bytes", MaxLen)
	}
	root := p.selector()
	switch {
	case p.failure != "":
		return nil, &Error{Position: utf8.RuneCountInString(text[:p.failedAt]) + 1, Reason: p.failure}
	case root == nil:
		return nil, nil
	}
	return (&Selector{root: root}).Converting(strings.HasPrefix(text, convertPrefix)), nil
}

// Converting has a selector that is not yet in use read every string as it reads a STOMP header, if converts is set.
func (s *Selector) Converting(converts bool) *Selector {
	if s != nil && converts {
		s.root.convert()
	}
	return s
}

// NotFrom returns a selector that also passes over the messages of one connection.
func (s *Selector) NotFrom(origin message.ConnectionID) *Selector {
	root := &node{op: opForeign, literal: message.IntScalar(int64(origin))}
	if s != nil {
		root = &node{op: opAnd, operands: []*node{root, s.root}}
	}
	return &Selector{root: root}
}

// Matches reports whether the selector is true of m. It runs on goroutines that all clients depend on, and
// would meet the same message again after a restart, so an internal fault is logged and counts as no match.
func (s *Selector) Matches(m *message.Message) bool {
	if s == nil {
		return true
	}
	defer s.survive()
	return s.root.test(m) == yes
}

func (s *Selector) survive() {
	fault := recover()
	if fault == nil {
		return
	}
	logged := s.faulted.Swap(true)
	if !logged {
		slog.Error("internal fault in a selector, which passes over such messages", "panic", fault, "stack", string(debug.Stack()))
	}
}
