// Package fifo has the queues that the parts of the edge share.
package fifo

import "sort"

// Queue is a ring that grows as needed. The zero value is empty.
type Queue[T any] struct {
	items     []T // Its length is a power of two.
	head, len int
}

// Len is the number of items.
func (f *Queue[T]) Len() int { return f.len }

// Cap is the number of items for which the ring has memory.
func (f *Queue[T]) Cap() int { return len(f.items) }

// At points to the item that is i places from the front.
func (f *Queue[T]) At(i int) *T { return &f.items[(f.head+i)&(len(f.items)-1)] }

// Push adds an item at the back.
func (f *Queue[T]) Push(item T) { *f.Extend() = item }

// Extend adds a zero item at the back, to be filled in place.
func (f *Queue[T]) Extend() *T {
	f.reserve()
	f.len++
	return f.At(f.len - 1)
}

// PushFront adds an item at the front.
func (f *Queue[T]) PushFront(item T) {
	f.reserve()
	f.head = (f.head - 1) & (len(f.items) - 1)
	*f.At(0) = item
	f.len++
}

// Pop removes the item at the front.
func (f *Queue[T]) Pop() (item T) {
	front := f.At(0)
	item, *front = *front, item
	f.head = (f.head + 1) & (len(f.items) - 1)
	f.len--
	return item
}

// Truncate keeps the first n items.
func (f *Queue[T]) Truncate(n int) {
	var zero T
	for ; f.len > n; f.len-- {
		*f.At(f.len - 1) = zero
	}
}

// Retain keeps, in order, the items that keep accepts.
func (f *Queue[T]) Retain(keep func(*T) bool) {
	n := 0
	for i := range f.len {
		if item := f.At(i); keep(item) {
			*f.At(n) = *item
			n++
		}
	}
	f.Truncate(n)
}

// Search returns the first index at which reached holds, given that it then holds for the rest.
func (f *Queue[T]) Search(reached func(*T) bool) int {
	return sort.Search(f.len, func(i int) bool { return reached(f.At(i)) })
}

// All yields the items from the front.
func (f *Queue[T]) All(yield func(*T) bool) {
	for i := range f.len {
		if !yield(f.At(i)) {
			return
		}
	}
}

// Trim gives back the memory of an empty ring. It is for timers: a busy ring is often empty for a moment.
func (f *Queue[T]) Trim() {
	if f.len == 0 {
		*f = Queue[T]{}
	}
}

func (f *Queue[T]) reserve() {
	if f.len == len(f.items) {
		f.grow()
	}
}

func (f *Queue[T]) grow() {
	items := make([]T, max(4, 2*f.len))
	copy(items[copy(items, f.items[f.head:]):], f.items[:f.head])
	f.items, f.head = items, 0
}
