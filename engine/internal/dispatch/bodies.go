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
	loadedBytes    = 8 << 20 // for each of two generations
	overheadOfBody = 160     // its place in a map that has room to grow, and the records that were read with it
)

// bodies is the part of the log that is in memory.
type bodies struct {
	recent     []recentEntry // the last entries written, in order
	recentSize int
	lastHit    int
	agedUpTo   seglog.Pos
	lastRead   storedMessage // since the open entry began

	loaded, older map[seglog.Pos][]byte
	loadedSize    int

	loads, loading int      // under way, and their bytes
	waiting        []*queue // for their turn to load
}

type recentEntry struct {
	pos  seglog.Pos
	data []byte
}

func (r recentEntry) end() seglog.Pos { return r.pos + seglog.Pos(len(r.data)) }

func (l *Leader) remember(pos seglog.Pos, entry []byte) {
	l.lastRead = storedMessage{}
	l.recent, l.recentSize = append(l.recent, recentEntry{pos, entry}), l.recentSize+cap(entry)+overheadOfBody
	l.forgetRecent(func() bool { return l.recentSize > recentBytes })
}

// forgetRecent keeps what is not committed, which the log may not be able to give back yet.
func (l *Leader) forgetRecent(more func() bool) {
	for len(l.recent) > 0 && l.recent[0].pos < l.committed && more() {
		l.recentSize -= cap(l.recent[0].data) + overheadOfBody
		l.recent[0], l.recent = recentEntry{}, l.recent[1:]
	}
}

// ageBodies lets an idle broker give its memory back.
func (l *Leader) ageBodies() {
	l.forgetRecent(func() bool { return l.recent[0].pos < l.agedUpTo })
	l.agedUpTo = l.committed
	l.loaded, l.older, l.loadedSize = nil, l.loaded, 0
}

// cached returns a body if it is in memory.
func (l *Leader) cached(e seglog.Extent) []byte {
	var entry recentEntry
	entry.pos, entry.data = l.log.Entry()
	if len(entry.data) == 0 || e.Pos < entry.pos {
		if len(l.recent) == 0 || e.Pos < l.recent[0].pos {
			if body, ok := l.loaded[e.Pos]; ok {
				return body
			}
			return l.older[e.Pos]
		}
		if i := l.lastHit; i >= len(l.recent) || e.Pos < l.recent[i].pos || e.Pos >= l.recent[i].end() {
			l.lastHit, _ = slices.BinarySearchFunc(l.recent, e.Pos, func(r recentEntry, pos seglog.Pos) int { return cmp.Compare(r.end()-1, pos) })
		}
		entry = l.recent[l.lastHit]
	}
	start := int(e.Pos - entry.pos)
	return entry.data[start+state.ChecksumLen : start+int(e.Len) : start+int(e.Len)]
}
