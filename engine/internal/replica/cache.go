package replica

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	// recentLimit bounds the applied entries that a leader keeps in memory for followers just behind it.
	recentLimit   = 8 << 20
	entryOverhead = 128
)

// Raft copies the data of each entry that is proposed, which would cost a leader a tenth of its time, although Raft needs
// only to order the machine's entries and to know their size. So it is given stand-ins: entries with one blank byte for
// each standInScale bytes of data. Its limits in bytes, such as that on what is in flight to a follower, are set to the
// same scale. Whatever Raft wants sent, stored or applied is exchanged for the real entries on its way out.
const standInScale = 64

// entryID names an entry on every replica and for good.
type entryID struct{ index, term uint64 }

// cache holds the entries that are in memory.
type cache struct {
	// recent has the newest entries from the moment that they are to be stored, so that they are applied and sent
	// without being read back.
	recent      []*raftpb.Entry
	recentBytes int
	// originals has the entries that Raft has been given stand-ins for since it last had nothing to do. Those that
	// it holds on to for longer are the ones that it has asked to have stored, and are among the recent entries.
	originals map[entryID]*raftpb.Entry
	blanks    []byte
}

func weight(entries ...*raftpb.Entry) (bytes int) {
	for _, e := range entries {
		bytes += entryOverhead + len(e.Data)
	}
	return bytes
}

// upTo copies the first of some entries, and those after it that come before hi, until it has maxBytes.
func upTo(entries []*raftpb.Entry, hi, maxBytes uint64) []*raftpb.Entry {
	n := 1
	for size := weight(entries[0]); n < len(entries) && entries[n].GetIndex() < hi && uint64(size) < maxBytes; n++ {
		size += weight(entries[n])
	}
	return slices.Clone(entries[:n])
}

// add takes entries that are to be stored, in place of any from the first one's index on.
func (c *cache) add(entries []*raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	for n := len(c.recent); n > 0 && c.recent[n-1].GetIndex() >= entries[0].GetIndex(); n-- {
		c.recentBytes -= weight(c.recent[n-1])
		c.recent = c.recent[:n-1]
	}
	c.recent = append(c.recent, entries...)
	c.recentBytes += weight(entries...)
}

// get returns the entries from lo up to but not including hi, and about maxBytes at most, or nil if lo is not recent.
func (c *cache) get(lo, hi, maxBytes uint64) []*raftpb.Entry {
	if len(c.recent) == 0 || lo < c.recent[0].GetIndex() {
		return nil
	}
	return upTo(c.recent[lo-c.recent[0].GetIndex():], hi, maxBytes)
}

func (c *cache) findRecent(id entryID) *raftpb.Entry {
	if len(c.recent) == 0 {
		return nil
	}
	if i := id.index - c.recent[0].GetIndex(); i < uint64(len(c.recent)) && c.recent[i].GetTerm() == id.term {
		return c.recent[i]
	}
	return nil
}

// trim drops the entries that have been applied, but for as many as are worth keeping for followers.
func (c *cache) trim(applied uint64, forFollowers bool) {
	for len(c.recent) > 0 && c.recent[0].GetIndex() <= applied && (!forFollowers || c.recentBytes > recentLimit) {
		c.recentBytes -= weight(c.recent[0])
		c.recent[0] = nil
		c.recent = c.recent[1:]
	}
}

func (c *cache) forgetRecent() { c.recent, c.recentBytes = nil, 0 }

// forgetOriginals is called when Raft has nothing more to do.
func (c *cache) forgetOriginals() { clear(c.originals) }

// hasStandIn is false for a change of membership, which Raft reads.
func hasStandIn(e *raftpb.Entry) bool { return e.GetType() == raftpb.EntryNormal && len(e.Data) > 0 }

// standIns replaces the elements of entries, and returns it.
func (c *cache) standIns(entries []*raftpb.Entry) []*raftpb.Entry {
	for i, e := range entries {
		if !hasStandIn(e) {
			continue
		}
		size := (len(e.Data) + standInScale - 1) / standInScale
		if size > len(c.blanks) {
			c.blanks = make([]byte, 2*size)
		}
		c.originals[entryID{e.GetIndex(), e.GetTerm()}] = e
		entries[i] = &raftpb.Entry{Index: e.Index, Term: e.Term, Type: e.Type, Data: c.blanks[:size]}
	}
	return entries
}

// realEntries returns a new slice with the entries that Raft's stand for.
func (c *cache) realEntries(standIns []*raftpb.Entry) ([]*raftpb.Entry, error) {
	entries := make([]*raftpb.Entry, len(standIns))
	for i, e := range standIns {
		if hasStandIn(e) {
			id := entryID{e.GetIndex(), e.GetTerm()}
			e = c.originals[id]
			if e == nil {
				e = c.findRecent(id)
			}
			if e == nil {
				return nil, fmt.Errorf("the data of entry %d of term %d is not at hand", id.index, id.term)
			}
		}
		entries[i] = e
	}
	return entries, nil
}
