package index

import (
	"cmp"
	"math"
	"slices"
)

const (
	// FrontLane comes before the lanes of the ten priorities.
	FrontLane = 0
	// Lanes is the number of lanes.
	Lanes = 11
)

// Lane is the messages of one priority, in order. Keys only rise, but need not be consecutive.
type Lane struct {
	Number int
	Tail   Key // past the last logged key
	Lease  Key // Logged messages before this key may have been delivered.
	Pages  []*Page

	Next      Key // leader: past the last key, logged or unlogged
	Delivered Key // leader: past the last key that it delivered
	Suspect   Key // leader: messages before this key may have been delivered without a Mark to show it
}

// search finds the first page that ends after k. Most work happens at one end or the other.
func (l *Lane) search(k Key) int {
	base, last := k.Base(), len(l.Pages)-1
	switch {
	case last < 0 || l.Pages[0].Base >= base:
		return 0
	case l.Pages[last].Base == base:
		return last
	case l.Pages[last].Base < base:
		return last + 1
	}
	if guess := int((base - l.Pages[0].Base) / PageSize); guess < last && l.Pages[guess].Base == base {
		return guess
	}
	i, _ := slices.BinarySearchFunc(l.Pages, base, func(p *Page, base Key) int { return cmp.Compare(p.Base, base) })
	return i
}

// From returns the pages that may hold keys at or after k. The slice is valid until the lane changes.
func (l *Lane) From(k Key) []*Page { return l.Pages[l.search(k):] }

// Page returns the page that covers k, or nil.
func (l *Lane) Page(k Key) *Page {
	if i := l.search(k); i < len(l.Pages) && l.Pages[i].Base == k.Base() {
		return l.Pages[i]
	}
	return nil
}

// Seek finds the first live key at or after from, passing over held ones if free is set.
func (l *Lane) Seek(from Key, free bool) (*Page, Key) {
	for _, p := range l.From(from) {
		if k, ok := p.seek(from, free); ok {
			return p, k
		}
	}
	return nil, 0
}

// Put logs a reference under a new key, or under that of an unlogged message.
func (l *Lane) Put(k Key, ref *Ref) *Page {
	p := l.pageFor(k, ref.Time)
	p.putLogged(k, ref)
	l.Tail = k + 1
	l.Next = max(l.Next, k+1)
	return p
}

// PutUnlogged keeps a message that is not in the log under a new key.
func (l *Lane) PutUnlogged(k Key, ref *Ref, body []byte) *Page {
	p := l.pageFor(k, ref.Time)
	p.putUnlogged(k, ref, body)
	l.Next = k + 1
	return p
}

func (l *Lane) pageFor(k Key, now int64) *Page {
	if p := l.Page(k); p != nil {
		return p
	}
	room := 1
	if len(l.Pages) > 0 {
		room = PageSize - int(k-k.Base()) // A lane that has outgrown one page is likely to fill the next.
	}
	p := &Page{Base: k.Base(), Time: now, LowSegment: math.MaxUint32, first: k, refs: make([]Ref, 0, room)}
	l.Pages = append(l.Pages, p)
	return p
}

// Remove takes a live key out of its page, and the page out of the lane if that was its last.
func (l *Lane) Remove(p *Page, k Key) {
	p.Live.Clear(k)
	if p.Marks != nil {
		delete(p.Marks, k)
	}
	p.dropBody(k)
	if !p.Live.Empty() {
		return
	}
	p.refs, p.packed, p.amendments = nil, nil, nil
	if p.Taken != nil { // Lists of changed pages may keep it for a while yet.
		p.Taken.bodies = nil
	}
	if i := l.search(k); i == 0 && len(l.Pages) > 1 {
		l.Pages[0] = nil
		l.Pages = l.Pages[1:]
	} else {
		l.Pages = slices.Delete(l.Pages, i, i+1)
	}
}
