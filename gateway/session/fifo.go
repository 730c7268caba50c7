package session

import "sort"

// fifo is a ring that grows as needed. The zero value is empty.
type fifo[T any] struct {
	items     []T // a power of two long
	head, len int
}

func (f *fifo[T]) at(i int) *T { return &f.items[(f.head+i)&(len(f.items)-1)] }

func (f *fifo[T]) push(item T) { *f.extend() = item }

// extend adds a zero item at the back, to be filled in place.
func (f *fifo[T]) extend() *T {
	f.reserve()
	f.len++
	return f.at(f.len - 1)
}

func (f *fifo[T]) pushFront(item T) {
	f.reserve()
	f.head = (f.head - 1) & (len(f.items) - 1)
	*f.at(0) = item
	f.len++
}

func (f *fifo[T]) pop() (item T) {
	front := f.at(0)
	item, *front = *front, item
	f.head = (f.head + 1) & (len(f.items) - 1)
	f.len--
	return item
}

// truncate keeps the first n items.
func (f *fifo[T]) truncate(n int) {
	var zero T
	for ; f.len > n; f.len-- {
		*f.at(f.len - 1) = zero
	}
}

// retain keeps, in order, the items that keep accepts.
func (f *fifo[T]) retain(keep func(*T) bool) {
	n := 0
	for i := range f.len {
		if item := f.at(i); keep(item) {
			*f.at(n) = *item
			n++
		}
	}
	f.truncate(n)
}

// search returns the first index at which reached holds, given that it then holds for the rest.
func (f *fifo[T]) search(reached func(*T) bool) int {
	return sort.Search(f.len, func(i int) bool { return reached(f.at(i)) })
}

// all yields the items from the front.
func (f *fifo[T]) all(yield func(*T) bool) {
	for i := range f.len {
		if !yield(f.at(i)) {
			return
		}
	}
}

// trim gives back the memory of an empty ring. It is for timers: a busy ring is often empty for a moment.
func (f *fifo[T]) trim() {
	if f.len == 0 {
		*f = fifo[T]{}
	}
}

func (f *fifo[T]) reserve() {
	if f.len == len(f.items) {
		f.grow()
	}
}

func (f *fifo[T]) grow() {
	items := make([]T, max(4, 2*f.len))
	copy(items[copy(items, f.items[f.head:]):], f.items[:f.head])
	f.items, f.head = items, 0
}
