package dispatch

import (
	"hash/maphash"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/message"
)

// A monitor may ask only for the destinations whose figures have changed since an earlier query, so that an idle
// one costs no reply. Changes are found by comparison when somebody asks, so messages pay nothing for this.

// maxRemovals bounds the removed destinations that are remembered. A monitor that has missed more is told everything.
const maxRemovals = 8192

var figuresSeed = maphash.MakeSeed()

// changeMark is what the last query for changes saw of a destination.
type changeMark struct {
	digest  uint64
	changed uint64 // the id of the first query that saw this digest
}

func (m *changeMark) update(f stats.Figures, known bool, query uint64) {
	f.Histograms = "" // They grow only along with the counters, and that they age is no news.
	digest := maphash.Comparable(figuresSeed, f) + number(known)
	if digest != m.digest {
		*m = changeMark{digest, query}
	}
}

// removals is the destinations that were removed lately, oldest first.
type removals struct {
	list      []removal
	query     uint64 // the id of the latest query that has read the list
	forgotten uint64 // the latest query that came before a removal which is no longer listed
}

type removal struct {
	address message.Address
	after   uint64 // the id of the last query before it
}

func (r *removals) add(address message.Address) {
	if len(r.list) == maxRemovals {
		r.forgotten = r.list[maxRemovals/2-1].after
		r.list = slices.Clone(r.list[maxRemovals/2:])
	}
	r.list = append(r.list, removal{address, r.query})
}

// between lists the removals from the beginning of an earlier query to that of the present one.
func (r *removals) between(earlier, present uint64) (removed []removal, complete bool) {
	r.query = present
	if first := slices.IndexFunc(r.list, func(gone removal) bool { return gone.after >= earlier }); first >= 0 {
		removed = r.list[first:]
	}
	return removed, earlier > r.forgotten
}

func (sts *statistics) noteRemoval(address message.Address) { sts.removals.add(address) }
