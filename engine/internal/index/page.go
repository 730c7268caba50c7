// Package index holds the order of a queue: small references to message bodies in the log, in pages,
// in one lane for each priority.
//
// A page's references never change once they are written. Removing a message only clears a bit, so the
// references of a page can stay on disk while its messages come and go, and a deep queue costs about a
// byte of memory a message.
//
// Fields marked "leader" describe deliveries under way. They are neither logged nor checkpointed.
package index

import (
	"iter"
	"math/bits"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// PageSize is the number of keys that a page covers.
const PageSize = 256

// LastKey is past every message.
const LastKey = ^Key(0)

// Key places a message in its queue. Lower keys are delivered first: the lane is in the top four bits.
type Key uint64

const (
	laneShift = 60
	termShift = 36
)

// FirstKey is the lowest key that the leader of a term gives out in a lane. A new leader thus never
// reuses the key of a message that the old one delivered without logging it.
func FirstKey(lane int, term uint64) Key { return Key(lane)<<laneShift | Key(term)<<termShift }

// Lane is the key's lane.
func (k Key) Lane() int { return int(k >> laneShift) }

// Base is the first key of the key's page.
func (k Key) Base() Key { return k &^ (PageSize - 1) }

// Ref is what a queue knows of a message without reading it. Times are Unix milliseconds.
type Ref struct {
	Pos   seglog.Pos // zero while the message is unlogged
	Due   int64      // when it expires or, in the schedule, fires; zero is never
	Time  int64      // when it was enqueued
	Group uint64     // a hash of its group; zero is none
	Trace trace.Number
	Len   uint32 // the length of its bytes at Pos
	Size  uint32 // Len plus the length of its chunks
	Note  Note
	Flags Flags

	Holder uint32 // leader: the consumer that has it, or zero
	Handed uint32 // leader: the low bits of when it was last delivered, or zero if that is not known
}

// Extent is where the message lies in the log.
func (r *Ref) Extent() seglog.Extent { return seglog.Extent{Pos: r.Pos, Len: r.Len} }

// Note is a number that the leader keeps with a message. What it means depends on what the queue is for.
type Note uint32

// Flags are facts about a message that decide its fate before it is read.
type Flags uint8

// The flags of a Ref.
const (
	Persistent Flags = 1 << iota
	EndsGroup
	Dead       // It is a dead letter.
	Passing    // It is on its way to another shard, where its queue has yet to count it.
	Unfiltered // It was enqueued unread, so the queue's selector has yet to see it.
	amended    // An amendment follows the reference. This is set only in a stored page.
	numbered   // Its Trace follows the flags. This is set only in a stored reference.
)

// Mark is the history of a message that has been delivered and came back.
type Mark struct {
	link.Attempts
	NotBefore int64
}

// Bitmap has one bit for each key of a page.
type Bitmap [PageSize / 64]uint64

// Has reports whether the key's bit is set.
func (b *Bitmap) Has(k Key) bool { return b[uint8(k)>>6]&(1<<(k&63)) != 0 }

// Set sets the key's bit.
func (b *Bitmap) Set(k Key) { b[uint8(k)>>6] |= 1 << (k & 63) }

// Clear clears the key's bit.
func (b *Bitmap) Clear(k Key) { b[uint8(k)>>6] &^= 1 << (k & 63) }

// Empty reports whether no bit is set.
func (b *Bitmap) Empty() bool { return b[0]|b[1]|b[2]|b[3] == 0 }

// Count is the number of bits set.
func (b *Bitmap) Count() (n int) {
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}

// Without returns the bits of b that other lacks.
func (b *Bitmap) Without(other *Bitmap) Bitmap {
	return Bitmap{b[0] &^ other[0], b[1] &^ other[1], b[2] &^ other[2], b[3] &^ other[3]}
}

// Page covers PageSize consecutive keys. It exists while any of them is live.
type Page struct {
	Base  Key
	Live  Bitmap
	Due   int64 // No message here needs attention before this time; zero is never.
	Time  int64 // when its first message was enqueued
	Marks map[Key]Mark
	// The lowest and highest segment that its references have pointed into.
	LowSegment, HighSegment uint32

	refs       []Ref          // the references of the keys from first on, or nil while the page is cold
	amendments map[Key][]byte // nil while the page is cold
	first      Key
	packed     []byte // the references as a checkpoint has them, at a fifth of the size, or nil

	Stored Stored
	Listed bool // It is listed among the pages that may go cold.

	Taken *Taken // leader
	Sweep int64  // leader: when the page is next looked over
}

// Stored is how a page stands to the last checkpoint.
type Stored struct {
	Exists       bool // A checkpoint has it, or is being written with it.
	Changed      bool
	RefsChanged  bool
	Writing      bool // Its references are in a checkpoint that is not on disk yet.
	RecentlyUsed bool
}

// Taken is the leader's part of a page.
type Taken struct {
	Held       Bitmap // the messages that a consumer, a transaction or a back-off has
	BackingOff Bitmap // the held ones that wait out a back-off
	Unlogged   Bitmap // the messages that are not in the log
	bodies     [][]byte
}

// Take returns the leader's part, which it makes on first use.
func (p *Page) Take() *Taken {
	if p.Taken == nil {
		p.Taken = &Taken{}
	}
	return p.Taken
}

// Cold reports whether the references have to be unpacked, and perhaps loaded, before Ref is called.
func (p *Page) Cold() bool { return p.refs == nil }

// Packed reports whether Unpack can do without the disk.
func (p *Page) Packed() bool { return p.packed != nil }

// Ref returns the reference of a live key. It is valid until the page is next added to.
func (p *Page) Ref(k Key) *Ref { return &p.refs[k-p.first] }

// Amendment returns what has changed in a live message since its bytes were stored, or nil. Only the leader knows
// what it says. It is kept with the references, so the page must be warm.
func (p *Page) Amendment(k Key) []byte {
	if p.amendments == nil {
		return nil
	}
	return p.amendments[k]
}

// Amend sets it for a key that has just been put.
func (p *Page) Amend(k Key, amendment []byte) {
	if p.amendments == nil {
		p.amendments = map[Key][]byte{}
	}
	p.amendments[k] = amendment
}

// Body returns the bytes of an unlogged message.
func (p *Page) Body(k Key) []byte { return p.Taken.bodies[k-p.first] }

// Held reports whether a key is out of consumers' reach for now.
func (p *Page) Held(k Key) bool { return p.Taken != nil && p.Taken.Held.Has(k) }

// Logged is the live keys that are not unlogged.
func (p *Page) Logged() Bitmap {
	if p.Taken == nil {
		return p.Live
	}
	return p.Live.Without(&p.Taken.Unlogged)
}

// Free is the live keys that are not held.
func (p *Page) Free() Bitmap {
	if p.Taken == nil {
		return p.Live
	}
	return p.Live.Without(&p.Taken.Held)
}

// Keys yields, in order, the keys of this page that are set in a copy of b.
func (p *Page) Keys(b Bitmap) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(p.Base + Key(i*64+bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// seek finds the first live key at or after from, passing over held ones if free is set.
func (p *Page) seek(from Key, free bool) (Key, bool) {
	at := int(max(from, p.Base) - p.Base)
	for i, shift := at>>6, at&63; i < len(p.Live); i, shift = i+1, 0 {
		word := p.Live[i]
		if free && p.Taken != nil {
			word &^= p.Taken.Held[i]
		}
		word = word >> shift << shift
		if word != 0 {
			return p.Base + Key(i*64+bits.TrailingZeros64(word)), true
		}
	}
	return 0, false
}

func (p *Page) put(k Key, ref *Ref) {
	at := int(k - p.first)
	if at >= len(p.refs) {
		p.refs = append(p.refs, make([]Ref, at+1-len(p.refs))...)
	}
	p.refs[at] = *ref
	p.packed = nil
	p.Live.Set(k)
}

func (p *Page) putLogged(k Key, ref *Ref) {
	p.put(k, ref)
	p.dropBody(k)
	due := ref.Due
	if ref.Flags&Unfiltered != 0 {
		due = ref.Time
	}
	p.Due = Earlier(p.Due, due)
	if segment := ref.Pos.Segment(); ref.Len > 0 {
		p.LowSegment = min(p.LowSegment, segment)
		p.HighSegment = max(p.HighSegment, segment)
	}
}

func (p *Page) putUnlogged(k Key, ref *Ref, body []byte) {
	p.put(k, ref)
	t := p.Take()
	t.Unlogged.Set(k)
	if t.bodies == nil {
		t.bodies = make([][]byte, 0, cap(p.refs))
	}
	for len(t.bodies) < int(k-p.first) {
		t.bodies = append(t.bodies, nil)
	}
	t.bodies = append(t.bodies, body)
}

func (p *Page) dropBody(k Key) {
	if t := p.Taken; t != nil && t.Unlogged.Has(k) {
		t.Unlogged.Clear(k)
		t.bodies[k-p.first] = nil
	}
}

// Evict makes a page cold, unless a delivery under way needs it. It keeps the packed references if asked to, and
// returns the room that they took for Unpack to use again.
func (p *Page) Evict(keepPacked bool) (room []Ref, evicted bool) {
	if t := p.Taken; t != nil {
		if out := t.Held.Without(&t.BackingOff); !out.Empty() || !t.Unlogged.Empty() {
			return nil, false
		}
		t.bodies = nil
		if t.Held.Empty() {
			p.Taken = nil
		}
	}
	if keepPacked {
		p.packed = p.EncodeRefs()
	} else {
		p.packed = nil
	}
	room = p.refs
	p.refs = nil
	p.amendments = nil
	return room, true
}

// Earlier returns the earlier of two times, of which zero is never.
func Earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
