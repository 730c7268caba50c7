package dispatch

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// names has the destinations in the order of their addresses, so that a pattern is tried only on those that begin
// as it does. It puts them in order when that begins to pay, and may still list some that have gone.
type names struct {
	list   []*queue
	sorted int // how many at the front of the list are in order
	wasted int // how many have been looked at only because they are not in order
}

func (n *names) add(d *queue, existing int) {
	if len(n.list) > 2*existing+64 {
		n.list = slices.DeleteFunc(n.list, func(d *queue) bool { return d.gone })
		n.sorted = 0
	}
	n.list = append(n.list, d)
}

// near returns two lists that between them have every destination with a prefix.
func (n *names) near(prefix string) [2][]*queue {
	n.wasted += len(n.list) - n.sorted
	if n.wasted > 8*len(n.list) {
		slices.SortFunc(n.list, func(a, b *queue) int { return cmp.Compare(a.address, b.address) })
		n.sorted = len(n.list)
		n.wasted = 0
	}
	first, _ := slices.BinarySearchFunc(n.list[:n.sorted], prefix, func(d *queue, prefix string) int { return cmp.Compare(string(d.address), prefix) })
	end := first + sort.Search(n.sorted-first, func(i int) bool { return !strings.HasPrefix(string(n.list[first+i].address), prefix) })
	return [2][]*queue{n.list[first:end], n.list[n.sorted:]}
}

// candidates lists the destinations that a pattern covers among some that it does not, without looking at each. They
// are oldest first, unless they are so many that sorting them would take long.
func (n *names) candidates(pattern message.Address) []*queue {
	lists := n.near(fixedPrefix(pattern))
	found := slices.Concat(lists[:]...)
	if len(found) <= 1024 {
		oldestFirst(found)
	}
	return found
}

// fixedPrefix leaves out the dot before the first wildcard, which may stand for no segment at all.
func fixedPrefix(pattern message.Address) string {
	return strings.TrimSuffix(string(pattern[:strings.IndexAny(string(pattern), "*>")]), ".")
}

// like lists the destinations that a pattern covers, oldest first, leaving out advisory topics.
func (dir *directory) like(pattern message.Address) (found []*queue) {
	if !pattern.IsPattern() {
		if d := dir.find(pattern); d != nil && !pattern.IsAdvisory() {
			return []*queue{d}
		}
		return nil
	}
	prefix := fixedPrefix(pattern)
	for _, list := range dir.names.near(prefix) {
		for _, d := range list {
			if !d.gone && strings.HasPrefix(string(d.address), prefix) && pattern.Matches(d.address) && !d.address.IsAdvisory() {
				found = append(found, d)
			}
		}
	}
	return oldestFirst(found)
}

// each visits those that a name or a pattern covers now, unless they have gone when their turn comes.
func (dir *directory) each(pattern message.Address, visit func(*queue)) task {
	var candidates []*queue
	if pattern.IsPattern() {
		candidates = dir.names.candidates(pattern)
	} else if d := dir.find(pattern); d != nil {
		candidates = append(candidates, d)
	}
	return each(dir.term, candidates, func(d *queue) {
		if !d.gone && pattern.Matches(d.address) {
			visit(d)
		}
	})
}
