package frame

import (
	"hash/maphash"
	"slices"
	"strings"
)

// With a cache, each direction of a connection has a table of ids and destinations. The sender chooses a slot for one,
// writes it in full once, and from then on writes only the slot's number.

const (
	noSlot = 0xffff // in place of a slot's number, says that the value is not to be kept
	// maxCachedText bounds the text that a peer can make a decoder keep.
	maxCachedText = 4 << 20
	// usualCache is more than Java's 1,024 slots take when they are full of ids and names of ordinary length.
	usualCache = 256 << 10
	slotCost   = 72
	sentSlots  = 32
	groupSlots = 4 // One group can hold all that a dispatch refers to.
)

// receivedCache is the table that the peer fills.
type receivedCache struct {
	slots      []receivedSlot
	size       int
	connection string // the text of the latest id
	// replaced is what the frame being read has overwritten, in case it is incomplete and must be read again.
	replaced []replacement
}

type receivedSlot struct {
	reference
	filled bool
}

type replacement struct {
	slot int
	old  receivedSlot
}

func (t *receivedCache) read(c *coder, r *reference) {
	isNew := c.flag(false)
	slot := int(c.number(0, 2))
	switch {
	case isNew:
		c.inFull(r)
	case slot < len(t.slots) && t.slots[slot].filled:
		*r = t.slots[slot].reference
		return
	default:
		c.failf("it refers to slot %d of the cache, which is empty", slot)
	}
	if slot == noSlot || c.err != nil {
		return
	}
	if slot >= c.CacheSize {
		c.failf("it fills slot %d of a cache that has %d", slot, c.CacheSize)
		return
	}
	kept := receivedSlot{*r, true}
	kept.text, kept.branch = t.clone(r), strings.Clone(r.branch)
	t.replaced = append(t.replaced, replacement{slot, t.swap(slot, kept)})
	if t.size > maxCachedText {
		c.failf("it brings the cached ids and destinations to more than %d bytes: set wireFormat.cacheEnabled=false", maxCachedText)
	}
}

// clone copies a value's text. The ids of a client all have the same, so those share one copy.
func (t *receivedCache) clone(r *reference) string {
	if r.kind < ConnectionID {
		return strings.Clone(r.text)
	}
	if t.connection != r.text {
		t.connection = strings.Clone(r.text)
	}
	return t.connection
}

func (t *receivedCache) swap(slot int, value receivedSlot) (old receivedSlot) {
	if more := slot + 1 - len(t.slots); more > 0 {
		t.slots = append(t.slots, make([]receivedSlot, more)...)
		t.size += more * slotCost
	}
	old = t.slots[slot]
	t.slots[slot] = value
	t.size += len(value.text) + len(value.branch) - len(old.text) - len(old.branch)
	return old
}

// keep makes the changes of the last frame final.
func (t *receivedCache) keep() {
	clear(t.replaced)
	t.replaced = t.replaced[:0]
}

// undo takes the changes of the last frame back.
func (t *receivedCache) undo() {
	for _, r := range slices.Backward(t.replaced) {
		t.swap(r.slot, r.old)
	}
	t.keep()
}

// sentCache is our copy of the table that we fill at the peer. A value may be in any slot of the group that its hash
// picks, so a look-up needs no map, and the slots' buffers are used again.
type sentCache struct {
	slots   *[sentSlots]sentSlot
	clock   uint64
	changes uint64 // how often a slot has been filled
}

type sentSlot struct {
	kind           Type
	text           []byte
	session, value int64
	used           uint64
}

func (s *sentSlot) holds(r *reference) bool {
	return s.kind == r.kind && s.value == r.value && s.session == r.session && string(s.text) == r.text
}

var seed = maphash.MakeSeed()

func (t *sentCache) write(c *coder, r *reference) {
	const longestKept = 256
	if r.kind == 0 || r.kind == XATransaction || len(r.text) > longestKept || c.CacheSize < sentSlots {
		c.flag(true)
		c.number(noSlot, 2)
		c.inFull(r)
		return
	}
	if t.slots == nil {
		t.slots = new([sentSlots]sentSlot)
	}
	t.clock++
	slot, found := t.find(r)
	s := &t.slots[slot]
	c.flag(!found)
	c.number(slot, 2)
	if !found {
		// A nested id may take the same slot. The peer stores the outer one last, and so must we.
		c.inFull(r)
		t.changes++
		*s = sentSlot{kind: r.kind, text: append(s.text[:0], r.text...), session: r.session, value: r.value}
	}
	s.used = t.clock
}

// find returns the slot that holds a value, or else the one of its group that has been unused for longest.
func (t *sentCache) find(r *reference) (slot uint64, found bool) {
	first := (maphash.String(seed, r.text) + uint64(r.kind) + uint64(r.value) + 3*uint64(r.session)) * groupSlots % sentSlots
	slot = first
	for i := first; i < first+groupSlots; i++ {
		if t.slots[i].holds(r) {
			return i, true
		}
		if t.slots[i].used < t.slots[slot].used {
			slot = i
		}
	}
	return slot, false
}
