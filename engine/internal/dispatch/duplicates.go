package dispatch

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/sluicemq/sluice/engine/message"
)

const (
	// A block takes more keys in later entries while it has fewer than leastBlock, and is then logged again.
	leastBlock = 16
	mostBlock  = 1024
	// These are about the bytes of memory that a leader needs for each, with the catalogue's copy.
	costOfKey, costOfBlock, costOfWindow = 72, 256, 512
)

// duplicates recognises a message by the key that its producer gave it. Each destination has a window of the last keys
// that were sent to it. Only a send looks there, so a message that is fired, dead-lettered or moved is never a repeat.
//
// The keys are in the catalogue, in blocks, and are logged in the entry that has their messages. A transaction's keys
// wait in its queue, and enter their windows as it is resolved. When the windows together outgrow their share of
// memory, the oldest block of any of them goes.
type duplicates struct {
	*term
	couriers *couriers
	store    *store

	windows   map[*queue]*window
	byAge     list.List // the blocks that have been logged, oldest first
	changed   []*block  // the blocks that have yet to be logged
	lastBlock uint64
	cost      int64
	warned    bool // It has said that memory cuts the windows short.
}

// window is the keys of one destination or subscription. They are numbered as they come, and the numbers may wrap.
type window struct {
	queue        *queue
	blocks       []*block // oldest first
	length, next uint32
	// numbers finds a key. It is made when it is needed, so that a new leader need not wait for those of all windows.
	numbers map[message.Key]uint32
	peak    uint32 // the most keys that the map has had, and so has room for
}

// block is keys that follow each other in a window.
type block struct {
	window  *window
	number  uint64 // It rises with each block that is logged, and is zero until then.
	keys    []byte
	age     *list.Element
	changed bool
}

func (b *block) len() uint32 { return uint32(len(b.keys) / message.KeyLen) }

func (b *block) catalogKey() string { return catalogKey(keyDuplicates, b.number, b.window.queue.ID) }

// has reports whether a key is in a queue's window.
func (du *duplicates) has(q *queue, key message.Key) bool {
	w := du.windows[q]
	if w == nil {
		return false
	}
	n, found := w.index()[key]
	return found && w.next-n <= uint32(q.rules.DuplicateWindow)
}

func (w *window) index() map[message.Key]uint32 {
	if w.numbers != nil {
		return w.numbers
	}
	w.numbers = make(map[message.Key]uint32, w.length)
	w.peak = w.length
	n := w.next - w.length
	for _, b := range w.blocks {
		for key := range slices.Chunk(b.keys, message.KeyLen) {
			w.numbers[message.Key(key)] = n
			n++
		}
	}
	return w.numbers
}

// add puts a key into a queue's window, which must not have it.
func (du *duplicates) add(q *queue, key message.Key) {
	size := uint32(q.rules.DuplicateWindow)
	if size == 0 {
		return
	}
	w := du.windowOf(q)
	w.index()[key] = w.next
	b := du.openBlock(w)
	b.keys = append(b.keys, key[:]...)
	du.count(w, 1)
	w.peak = max(w.peak, w.length)
	for w.length-w.blocks[0].len() >= size {
		du.dropOldest(w)
	}
}

func (du *duplicates) windowOf(q *queue) *window {
	if du.windows[q] == nil {
		put(&du.windows, q, &window{queue: q})
		du.cost += costOfWindow
	}
	return du.windows[q]
}

// openBlock returns the block for a window's next key, and lists it as changed.
func (du *duplicates) openBlock(w *window) *block {
	var b *block
	if len(w.blocks) > 0 {
		b = w.blocks[len(w.blocks)-1]
	}
	if b == nil || b.len() >= mostBlock || b.len() >= leastBlock && !b.changed {
		b = du.addBlock(w)
	}
	if !b.changed {
		b.changed = true
		du.changed = append(du.changed, b)
	}
	return b
}

func (du *duplicates) addBlock(w *window) *block {
	b := &block{window: w}
	w.blocks = append(w.blocks, b)
	du.cost += costOfBlock
	return b
}

func (du *duplicates) count(w *window, keys uint32) {
	w.length += keys
	w.next += keys
	du.cost += int64(keys) * costOfKey
}

// dropOldest forgets a window's first block, and the window with its last.
func (du *duplicates) dropOldest(w *window) {
	b, n := w.blocks[0], w.next-w.length
	w.blocks = dropFirst(w.blocks, 1)
	w.length -= b.len()
	du.cost -= costOfBlock + int64(b.len())*costOfKey
	b.changed = false
	du.unlog(b)
	if len(w.blocks) == 0 {
		delete(du.windows, w.queue)
		du.cost -= costOfWindow
	}
	if w.length < w.peak/2 { // A map never shrinks.
		w.numbers = nil
	}
	for key := range slices.Chunk(b.keys, message.KeyLen) {
		if w.numbers[message.Key(key)] == n { // Otherwise it has left the window, and come again.
			delete(w.numbers, message.Key(key))
		}
		n++
	}
}

func (du *duplicates) unlog(b *block) {
	if b.age != nil {
		du.byAge.Remove(b.age)
		du.log.Unset(b.catalogKey())
	}
}

// logChanges must be called before the open entry is closed, so that a key is committed with its message.
func (du *duplicates) logChanges() {
	if len(du.changed) == 0 {
		return
	}
	for _, b := range du.changed {
		if b.changed {
			du.unlog(b)
			du.lastBlock++
			b.changed = false
			b.number = du.lastBlock
			b.age = du.byAge.PushBack(b)
			du.log.Set(b.catalogKey(), b.keys)
		}
	}
	du.changed = dropFirst(du.changed, len(du.changed))
	if du.KeyMemory != nil {
		du.shrinkTo(du.KeyMemory())
	}
}

func (du *duplicates) shrinkTo(limit int64) {
	if du.cost > limit && !du.warned {
		du.warned = true
		du.Log.Warn("forgetting the oldest duplicate keys before their windows are full: raise max-memory, or lower duplicate-window",
			"bytes", limit)
	}
	for du.cost > limit {
		du.dropOldest(du.byAge.Front().Value.(*block).window)
	}
}

// revoke blanks a key out of a window whose blocks are all logged. The queue may be nil.
func (du *duplicates) revoke(q *queue, key message.Key) {
	if !du.has(q, key) {
		return
	}
	w := du.windows[q]
	place := w.numbers[key] - (w.next - w.length)
	delete(w.numbers, key)
	for _, b := range w.blocks {
		if place < b.len() {
			b.keys = slices.Clone(b.keys)
			clear(b.keys[place*message.KeyLen:][:message.KeyLen])
			du.log.Set(b.catalogKey(), b.keys)
			return
		}
		place -= b.len()
	}
}

// forget is for a queue that is being dropped, or has left this shard.
func (du *duplicates) forget(q *queue) {
	for w := du.windows[q]; w != nil && len(w.blocks) > 0; {
		w.numbers = nil
		du.dropOldest(w)
	}
}

// handOver sends the blocks of q, which is the sealed destination d or a subscription to it, to the new shard. It reports
// whether it has finished. sent keeps the number of the last one between calls.
func (du *duplicates) handOver(q, d *queue, sent map[*queue]uint64) bool {
	w := du.windows[q]
	if w == nil {
		return true
	}
	du.logChanges()
	first, _ := slices.BinarySearchFunc(w.blocks, sent[q]+1, func(b *block, number uint64) int { return cmp.Compare(b.number, number) })
	for _, b := range w.blocks[first:] {
		if !du.hasRoom() {
			return false
		}
		if q == d {
			du.couriers.post(d.host, d.address, opKeys, b.keys)
		} else {
			du.couriers.post(d.host, "", opSubscriptionKeys, append(q.subscriptionName().append(nil), b.keys...))
		}
		sent[q] = b.number
	}
	return true
}

// takeOver reads what handOver has sent, which a new leader there sends again.
func (du *duplicates) takeOver(d *queue, keys []byte) {
	for key := range slices.Chunk(keys, message.KeyLen) {
		if !du.has(d, message.Key(key)) {
			du.add(d, message.Key(key))
		}
	}
}

// recover reads one block. They come oldest first.
func (du *duplicates) recover(key string, value []byte) error {
	q := du.store.find(keyNumber(key, 1))
	if q == nil {
		return errDangling
	}
	b := du.addBlock(du.windowOf(q))
	b.number = keyNumber(key, 0)
	b.age = du.byAge.PushBack(b)
	du.lastBlock = b.number
	b.keys = value
	du.count(b.window, b.len())
	return nil
}
