package seglog

import (
	"sort"
	"sync"
)

// markSpacing bounds the bytes scanned to find an entry by its index.
const markSpacing = 512 << 10

// index finds entries by their Raft index while holding nothing for each one.
type index struct {
	mu    sync.Mutex
	marks []Mark // The first precedes the oldest entry, and every later segment starts with one.
	terms []Mark // Each run of entries with the same term has one, at its first entry.
	last  Mark
}

func (x *index) reset(base Mark) {
	x.marks = []Mark{base}
	x.terms = []Mark{base}
	x.last = base
}

func (x *index) add(mark Mark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if mark.Next-x.marks[len(x.marks)-1].Next >= markSpacing {
		x.marks = append(x.marks, mark)
	}
	if mark.Term != x.last.Term {
		x.terms = append(x.terms, mark)
	}
	x.last = mark
}

// cut forgets what follows mark.
func (x *index) cut(mark Mark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.marks = x.marks[:upTo(x.marks, mark.Index)]
	x.terms = x.terms[:upTo(x.terms, mark.Index)]
	x.last = mark
}

// near returns the last known mark at or before index, if the log reaches index.
func (x *index) near(index uint64) (Mark, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.covers(index) {
		return Mark{}, false
	}
	return x.marks[upTo(x.marks, index)-1], true
}

func (x *index) covers(index uint64) bool { return x.marks[0].Index <= index && index <= x.last.Index }

// upTo counts the marks at or before index.
func upTo(marks []Mark, index uint64) int {
	return sort.Search(len(marks), func(i int) bool { return marks[i].Index > index })
}

// Base is the mark before the oldest entry that Entries can return.
func (l *Log) Base() Mark {
	l.index.mu.Lock()
	defer l.index.mu.Unlock()
	return l.index.marks[0]
}

// Last is the mark after the newest entry.
func (l *Log) Last() Mark {
	l.index.mu.Lock()
	defer l.index.mu.Unlock()
	return l.index.last
}

// Term returns the term of any entry from Base to Last.
func (l *Log) Term(index uint64) (term uint64, ok bool) {
	x := &l.index
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.covers(index) {
		return 0, false
	}
	return x.terms[upTo(x.terms, index)-1].Term, true
}

// SegmentAfter returns the segment of the entry that follows index, for any index from Base to Last.
func (l *Log) SegmentAfter(index uint64) (segment uint32, ok bool) {
	mark, ok := l.index.near(index)
	return mark.Next.Segment(), ok
}

// forget moves Base past a segment that has been filled.
func (x *index) forget(segment uint32) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.marks) > 1 && x.marks[0].Next.Segment() <= segment {
		x.marks = x.marks[1:]
	}
	x.terms = x.terms[upTo(x.terms, x.marks[0].Index)-1:]
}
