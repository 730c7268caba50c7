package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
)

// With maxLoading, these bound the memory that bodies take, whatever the backlog.
const (
	recentBytes    = 16 << 20
	loadedBytes    = 8 << 20 // the size of each of the two generations of loaded bodies
	overheadOfBody = 160     // A body also takes a slot in a map, and keeps the records that were read with it.
)

// cache is the part of the log that is in memory. It reads messages from there, and makes parcels that can share
// their bytes.
type cache struct {
	*term

	recent     []recentEntry // the last entries written, in order
	recentSize int
	lastHit    int // the index in recent at which a body was last found
	agedUpTo   seglog.Pos
	lastRead   storedMessage // the last long message read since the open entry began

	loaded, older map[seglog.Pos][]byte // two generations of bodies that came from disk
	loadedSize    int
}

type recentEntry struct {
	pos  seglog.Pos
	data []byte
}

func (r recentEntry) end() seglog.Pos { return r.pos + seglog.Pos(len(r.data)) }

func (bc *cache) remember(pos seglog.Pos, entry []byte) {
	bc.lastRead = storedMessage{}
	bc.recent = append(bc.recent, recentEntry{pos, entry})
	bc.recentSize += cap(entry) + overheadOfBody
	bc.forgetRecent(func() bool { return bc.recentSize > recentBytes })
}

// forgetRecent keeps what is not committed, which the log may not be able to give back yet.
func (bc *cache) forgetRecent(more func() bool) {
	for len(bc.recent) > 0 && bc.recent[0].pos < bc.committed && more() {
		bc.recentSize -= cap(bc.recent[0].data) + overheadOfBody
		bc.recent[0] = recentEntry{}
		bc.recent = bc.recent[1:]
	}
}

// age lets an idle broker give its memory back.
func (bc *cache) age() {
	bc.forgetRecent(func() bool { return bc.recent[0].pos < bc.agedUpTo })
	bc.agedUpTo = bc.committed
	bc.loaded, bc.older, bc.loadedSize = nil, bc.loaded, 0
}

// cached returns a body if it is in memory.
func (bc *cache) cached(e seglog.Extent) []byte {
	var entry recentEntry
	entry.pos, entry.data = bc.log.Entry()
	if len(entry.data) == 0 || e.Pos < entry.pos {
		if len(bc.recent) == 0 || e.Pos < bc.recent[0].pos {
			if body, ok := bc.loaded[e.Pos]; ok {
				return body
			}
			return bc.older[e.Pos]
		}
		if i := bc.lastHit; i >= len(bc.recent) || e.Pos < bc.recent[i].pos || e.Pos >= bc.recent[i].end() {
			bc.lastHit, _ = slices.BinarySearchFunc(bc.recent, e.Pos, func(r recentEntry, pos seglog.Pos) int { return cmp.Compare(r.end()-1, pos) })
		}
		entry = bc.recent[bc.lastHit]
	}
	start := int(e.Pos - entry.pos)
	return entry.data[start+state.ChecksumLen : start+int(e.Len) : start+int(e.Len)]
}

// keep adds the bodies that a load has found.
func (bc *cache) keep(extents []seglog.Extent, bodies [][]byte) {
	if bc.loadedSize > loadedBytes {
		bc.older = bc.loaded
		bc.loaded = make(map[seglog.Pos][]byte, len(bc.older))
		bc.loadedSize = 0
	}
	for i, at := range extents {
		if bodies[i] != nil {
			put(&bc.loaded, at.Pos, bodies[i])
			bc.loadedSize += int(at.Len) + overheadOfBody
		}
	}
}
