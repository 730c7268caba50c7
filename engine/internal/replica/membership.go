package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/engine/packed"
)

// Member is one replica of a shard, as all the others know it.
type Member struct {
	ID            uint64
	Name, Address string
}

type member struct {
	Member
	voter bool
}

// membership is sorted by ID, and is replaced rather than changed.
type membership []member

func (ms membership) find(id uint64) (member, bool) {
	if i := slices.IndexFunc(ms, func(m member) bool { return m.ID == id }); i >= 0 {
		return ms[i], true
	}
	return member{}, false
}

func (ms membership) without(id uint64) membership {
	return slices.DeleteFunc(slices.Clone(ms), func(m member) bool { return m.ID == id })
}

func (ms membership) with(m member) membership {
	ms = append(ms.without(m.ID), m)
	slices.SortFunc(ms, func(a, b member) int { return cmp.Compare(a.ID, b.ID) })
	return ms
}

func (ms membership) addresses() map[uint64]string {
	addresses := map[uint64]string{}
	for _, m := range ms {
		addresses[m.ID] = m.Address
	}
	return addresses
}

func (ms membership) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, m := range ms {
		if m.voter {
			state.Voters = append(state.Voters, m.ID)
		} else {
			state.Learners = append(state.Learners, m.ID)
		}
	}
	return state
}

func (ms membership) encode(w packed.Writer) packed.Writer {
	w = w.Uint(uint64(len(ms)))
	for _, m := range ms {
		var voter byte
		if m.voter {
			voter = 1
		}
		w = w.Uint(m.ID).String(m.Name).String(m.Address).Byte(voter)
	}
	return w
}

func decodeMembership(r *packed.Reader) (ms membership) {
	for range r.Count() {
		ms = append(ms, member{Member{ID: r.Uint(), Name: r.String(), Address: r.String()}, r.Byte() == 1})
	}
	return ms
}

// change is a request to alter one member.
type change struct {
	ctx  context.Context
	kind raftpb.ConfChangeType
	id   uint64
	// plan returns the membership that is wanted, given the present one.
	plan   func() (membership, error)
	result result
}

// errNotYet is returned by a plan that must be asked again later.
var errNotYet = errors.New("not yet")

// AddLearner adds a member that is sent the log but has no vote. Like the other changes, it must be asked of
// the leader, returns once it is committed and in a checkpoint, and may safely be repeated.
func (r *Replica) AddLearner(ctx context.Context, m Member) error {
	return r.change(ctx, raftpb.ConfChangeAddLearnerNode, m.ID, func() (membership, error) {
		self, _ := r.members.find(r.id)
		switch old, exists := r.members.find(m.ID); {
		case exists && old.Member == m:
			return r.members, nil
		case exists:
			return nil, fmt.Errorf("ID %d belongs to member %q at %s: choose another", m.ID, old.Name, old.Address)
		case m.ID == 0 || m.Address == "":
			return nil, errors.New("a new member needs an address and an ID other than zero")
		case r.port == nil || self.Address == "":
			return nil, errors.New("the leader has no cluster address: give it one before adding members")
		}
		return r.members.with(member{Member: m}), nil
	})
}

// Promote waits until a learner has caught up, and makes it a voter.
func (r *Replica) Promote(ctx context.Context, id uint64) error {
	return r.change(ctx, raftpb.ConfChangeAddNode, id, func() (membership, error) {
		m, exists := r.members.find(id)
		if !exists {
			return nil, errNoMember(id)
		}
		ready := m.voter
		r.withFollowers(func(follower uint64, p tracker.Progress) {
			ready = ready || follower == id && p.Match >= r.lead.caughtUp && r.reachable(id)
		})
		if !ready {
			return nil, errNotYet
		}
		return r.members.with(member{m.Member, true}), nil
	})
}

// Update changes a member's name and address.
func (r *Replica) Update(ctx context.Context, m Member) error {
	return r.change(ctx, raftpb.ConfChangeUpdateNode, m.ID, func() (membership, error) {
		old, exists := r.members.find(m.ID)
		if !exists {
			return nil, errNoMember(m.ID)
		} else if m.Address == "" && len(r.members) > 1 {
			return nil, fmt.Errorf("member %d needs an address, as it is not alone", m.ID)
		}
		return r.members.with(member{m, old.voter}), nil
	})
}

// Remove takes out a member other than the leader, unless the rest could not form a majority.
func (r *Replica) Remove(ctx context.Context, id uint64) error {
	return r.change(ctx, raftpb.ConfChangeRemoveNode, id, func() (membership, error) {
		if id == r.id {
			return nil, fmt.Errorf("member %d is the leader: transfer the leadership first", id)
		}
		rest := r.members.without(id)
		voters := rest.confState().Voters
		all := len(voters)
		if up := len(slices.DeleteFunc(voters, func(id uint64) bool { return !r.reachable(id) })); up <= all/2 {
			if r.ticks-r.lead.since < electionTicks {
				return nil, errNotYet // A new leader may still be connecting.
			}
			return nil, fmt.Errorf("without member %d, only %d of %d voters could be reached: bring back or remove the others first", id, up, all)
		}
		return rest, nil
	})
}

func errNoMember(id uint64) error { return fmt.Errorf("there is no member with ID %d", id) }

func (r *Replica) change(ctx context.Context, kind raftpb.ConfChangeType, id uint64, plan func() (membership, error)) error {
	return r.ask(ctx, func(answer result) error {
		r.lead.changes = append(r.lead.changes, &change{ctx, kind, id, plan, answer})
		return nil
	})
}

// proposeChange logs the first waiting change that is ready. Raft allows one at a time.
func (r *Replica) proposeChange() error {
	l := r.lead
	l.changes = slices.DeleteFunc(l.changes, func(c *change) bool { return c.ctx.Err() != nil })
	for i := 0; i < len(l.changes) && l.changing == nil; {
		c := l.changes[i]
		wanted, refusal := c.plan()
		// Only a checkpoint tells a replica that restarts that its last change was committed. Until there is one, it
		// could need the vote of a member that has been removed.
		made := refusal == nil && slices.Equal(wanted, r.members)
		if errors.Is(refusal, errNotYet) || made && !slices.Equal(wanted, r.upkeep.saved.members) {
			i++
			continue
		}
		l.changes = slices.Delete(l.changes, i, i+1)
		if refusal != nil || made {
			c.result.set(refusal)
			continue
		}
		l.changing = c
		data, err := proto.Marshal(&raftpb.ConfChange{Type: &c.kind, NodeId: &c.id, Context: wanted.encode(nil)})
		if err != nil {
			return err
		}
		return r.propose(raftpb.EntryConfChange, data)
	}
	return nil
}

// applyChange acts on a committed change, which carries the whole new membership.
func (r *Replica) applyChange(e *raftpb.Entry) error {
	var cc raftpb.ConfChange
	err := proto.Unmarshal(e.Data, &cc)
	fields := packed.NewReader(cc.Context)
	members := decodeMembership(&fields)
	if err != nil || fields.Failed() {
		return fmt.Errorf("the change of membership at %s cannot be read", r.Locate(r.applied.Data()))
	}
	r.raft.ApplyConfChange(&cc)
	r.setMembers(members)
	r.publish()
	r.sender.cancel(cc.GetNodeId())
	if l := r.lead; l != nil {
		l.changing.plan = func() (membership, error) { return r.members, nil }
		l.changes = append(l.changes, l.changing)
		l.changing = nil
	}
	return nil
}

func (r *Replica) setMembers(members membership) {
	r.members = members
	if r.port != nil {
		r.port.SetMembers(members.addresses())
	}
}
