package replica

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
)

// Raft copies the data of each entry that is proposed, which would cost a leader a tenth of its time, although Raft needs
// only to order the machine's entries and to know their size. So it is given stand-ins: entries with one blank byte for
// each standInScale bytes of data. Its limits in bytes, such as that on what is in flight to a follower, are set to the
// same scale. Whatever Raft wants sent, stored or applied is exchanged for the real entries on its way out.
const standInScale = 64

// entryID names an entry on every replica and for good.
type entryID struct{ index, term uint64 }

// originals has the entries that Raft has been given stand-ins for since it last had nothing to do. Those that it holds
// on to for longer are the ones that it has asked to have stored, and are among the recent entries.
type originals struct {
	entries map[entryID]*raftpb.Entry
	blanks  []byte
}

// hasStandIn is false for a change of membership, which Raft reads.
func hasStandIn(e *raftpb.Entry) bool { return e.GetType() == raftpb.EntryNormal && len(e.Data) > 0 }

// standIns replaces the elements of entries, and returns it.
func (o *originals) standIns(entries []*raftpb.Entry) []*raftpb.Entry {
	for i, e := range entries {
		if !hasStandIn(e) {
			continue
		}
		size := (len(e.Data) + standInScale - 1) / standInScale
		if size > len(o.blanks) {
			o.blanks = make([]byte, 2*size)
		}
		o.entries[entryID{e.GetIndex(), e.GetTerm()}] = e
		entries[i] = &raftpb.Entry{Index: e.Index, Term: e.Term, Type: e.Type, Data: o.blanks[:size]}
	}
	return entries
}

// realEntries returns a new slice with the entries that Raft's stand for.
func (r *Replica) realEntries(standIns []*raftpb.Entry) ([]*raftpb.Entry, error) {
	entries := make([]*raftpb.Entry, len(standIns))
	for i, e := range standIns {
		if hasStandIn(e) {
			id := entryID{e.GetIndex(), e.GetTerm()}
			e = r.originals.entries[id]
			if e == nil {
				e = r.recent.find(id)
			}
			if e == nil {
				return nil, fmt.Errorf("the data of entry %d of term %d is not at hand", id.index, id.term)
			}
		}
		entries[i] = e
	}
	return entries, nil
}
