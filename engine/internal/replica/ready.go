package replica

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// applyBatch bounds the entries that are read at once to be applied.
const applyBatch = 8 << 20

// receive gives Raft a message from a peer, and any others that are waiting.
func (r *Replica) receive(m *raftpb.Message) error {
	for more := len(r.inbox); ; more-- {
		if m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > r.disk.current.log.Last().Index {
			return r.disk.current.log.Damage(r.disk.current.log.Last().Next, "the log lacks entries that this member once stored")
		}
		r.heard(m)
		m.Entries = r.cache.standIns(m.Entries)
		_ = r.raft.Step(m) // Raft refuses only answers from replicas that are no longer members.
		if more == 0 {
			return nil
		}
		m = <-r.inbox
	}
}

func (r *Replica) drainRaft() error {
	for r.raft.HasReady() {
		if err := r.dispatch(r.raft.Ready()); err != nil {
			return err
		}
	}
	r.cache.forgetOriginals()
	return nil
}

// dispatch carries out what Raft asks for. Disk and network come first, so that they work while the machine does.
func (r *Replica) dispatch(ready raft.Ready) (err error) {
	var committed *raftpb.Message
	for _, m := range ready.Messages {
		m.Entries, err = r.cache.realEntries(m.Entries)
		if err != nil {
			return err
		}
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			if err := r.persist(m); err != nil {
				return err
			}
		case raftpb.MsgStorageApply:
			committed = m
		case raftpb.MsgSnap:
			r.sender.send(r.port, m.GetTo(), m.GetTerm(), func(status raft.SnapshotStatus) {
				if r.election.vote.term == m.GetTerm() {
					r.raft.ReportSnapshot(m.GetTo(), status)
				}
			})
		default:
			r.deliver(m)
		}
	}
	r.observe(ready)
	if err := r.resignIfDeposed(); err != nil || committed == nil {
		return err
	}
	for _, e := range committed.Entries {
		if err := r.apply(e); err != nil {
			return err
		}
	}
	r.deliver(committed.Responses...)
	r.cache.trim(r.applied.Index, r.lead != nil && len(r.members) > 1)
	r.leadIfElected()
	if r.lead != nil {
		r.machine.Commit(r.applied.Data())
	}
	return nil
}

// persist takes Raft's request to store something. The commit index is never stored: see generation.committed.
func (r *Replica) persist(m *raftpb.Message) error {
	next := &write{entries: m.Entries, responses: m.Responses}
	if v := (vote{m.GetTerm(), m.GetVote()}); m.Term != nil && v != r.election.vote {
		r.election.voted(v)
		next.vote = &v
	}
	if m.Snapshot != nil {
		if err := r.install(); err != nil {
			return err
		}
	}
	r.cache.add(next.entries)
	r.writer.add(next)
	return nil
}

// deliver sends messages to peers, or back into Raft.
func (r *Replica) deliver(messages ...*raftpb.Message) {
	for _, m := range messages {
		if m.GetTo() == r.id {
			_ = r.raft.Step(m)
		} else if !r.port.Send(m) {
			r.raft.ReportUnreachable(m.GetTo())
		}
	}
}

func (r *Replica) apply(e *raftpb.Entry) error {
	if e.GetType() == raftpb.EntryConfChange {
		if err := r.applyChange(e); err != nil {
			return err
		}
	}
	if r.lead == nil {
		if err := r.disk.current.apply(r.machine, r.applied, e); err != nil {
			return err
		}
	}
	r.applied = r.after(r.applied, e.GetTerm(), e.Data)
	r.upkeep.saveIfCommitted(r.applied, r.members)
	return nil
}

func (r *Replica) after(mark seglog.Mark, term uint64, data []byte) seglog.Mark {
	return mark.After(term, len(data), r.upkeep.saved.SegmentSize)
}

// restoreMachine rebuilds the machine from the last checkpoint and the entries committed since.
func (r *Replica) restoreMachine() error {
	return r.disk.current.replay(r.machine, r.upkeep.saved, r.applied.Index)
}
