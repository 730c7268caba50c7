package message

import (
	"slices"
	"strings"
)

const (
	anyOne  = "*" // exactly one segment
	anyRest = ">" // any further segments, or none
)

// Matches reports whether the pattern a covers a destination.
func (a Address) Matches(destination Address) bool {
	if a.Scheme() != destination.Scheme() || a.IsTemporary() {
		return a == destination
	}
	name, more := destination.Name(), true
	for want := range strings.SplitSeq(a.Name(), ".") {
		if want == anyRest {
			return true
		}
		if !more {
			return false
		}
		var segment string
		segment, name, more = strings.Cut(name, ".")
		if want != anyOne && want != segment {
			return false
		}
	}
	return !more
}

// Trie finds the values filed under the patterns that cover a destination. The zero value is empty.
type Trie[T comparable] struct {
	children map[string]*Trie[T]
	values   []T
}

// Add files a value under a pattern.
func (t *Trie[T]) Add(pattern Address, value T) {
	for _, segment := range path(pattern) {
		child := t.children[segment]
		if child == nil {
			if t.children == nil {
				t.children = map[string]*Trie[T]{}
			}
			child = &Trie[T]{}
			t.children[strings.Clone(segment)] = child
		}
		t = child
	}
	t.values = append(t.values, value)
}

// Remove undoes one Add.
func (t *Trie[T]) Remove(pattern Address, value T) { t.remove(path(pattern), value) }

func (t *Trie[T]) remove(path []string, value T) {
	if len(path) == 0 {
		if i := slices.Index(t.values, value); i >= 0 {
			t.values = slices.Delete(t.values, i, i+1)
		}
	} else if child := t.children[path[0]]; child != nil {
		child.remove(path[1:], value)
		if child.Empty() {
			delete(t.children, path[0])
		}
	}
}

// Empty reports whether nothing is filed.
func (t *Trie[T]) Empty() bool { return len(t.values) == 0 && len(t.children) == 0 }

// Match appends to dst the values whose patterns cover the destination, once for each such pattern.
func (t *Trie[T]) Match(dst []T, destination Address) []T {
	if root := t.children[string(destination.Scheme())]; root != nil {
		return root.match(dst, destination.Name(), true)
	}
	return dst
}

func (t *Trie[T]) match(dst []T, name string, more bool) []T {
	if rest := t.children[anyRest]; rest != nil {
		dst = append(dst, rest.values...)
	}
	if !more {
		return append(dst, t.values...)
	}
	segment, name, more := strings.Cut(name, ".")
	if child := t.children[segment]; child != nil && segment != anyOne && segment != anyRest {
		dst = child.match(dst, name, more)
	}
	if child := t.children[anyOne]; child != nil {
		dst = child.match(dst, name, more)
	}
	return dst
}

func path(pattern Address) []string {
	return append([]string{string(pattern.Scheme())}, strings.Split(pattern.Name(), ".")...)
}
