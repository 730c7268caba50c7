package dispatch

import (
	"maps"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// maxGroups is the number of group owners past which a queue forgets those that hold no message.
const maxGroups = 1 << 17

// wideHash is set in every hash of a group. Data format 1 has hashes of 32 bits, which two groups too easily share.
const wideHash = 1 << 63

func groupHash(name string) uint64 { return xxhash.Sum64String(name) | wideHash }

// widenGroup replaces a hash of data format 1 by reading its message, and reports false while that takes a load.
func (ds *dispatcher) widenGroup(q *queue, p *index.Page, k index.Key) bool {
	ref := p.Ref(k)
	if ref.Group == 0 || ref.Group&wideHash != 0 {
		return true
	}
	data := ds.loader.body(q, p, k, maxReadAhead)
	if data != nil {
		ref.Group = groupHash(ds.decode(data).Group)
	}
	return data != nil
}

// group is a message group that a consumer owns. When another receiver of the owner's pool comes to one of its
// messages, that is put aside in the owner's own cursor.
type group struct {
	owner     *receiver
	lastAside index.Key
	passed    bool // Another pool has passed one of its messages.
}

// group returns nil for a group that anybody may take.
func (d *balancer) group(hash uint64) *group {
	if g := d.groups[hash]; g != nil && !g.owner.gone {
		return g
	}
	return nil
}

// mayTake reports whether groups let a receiver have a message.
func (r *receiver) mayTake(ref *index.Ref) bool {
	g := r.queue.balancer.group(ref.Group)
	return r.queue.retries.waiting[ref.Group] == 0 && (g == nil || g.owner == r)
}

// leaveToOwner makes sure that a message which a receiver may not take still reaches the owner of its group.
func (r *receiver) leaveToOwner(ref *index.Ref, k index.Key) {
	d := r.queue.balancer
	switch g := d.group(ref.Group); {
	case r.queue.retries.waiting[ref.Group] > 0: // Every cursor starts again when the group's back-off is over.
	case g.owner.pool != r.pool:
		g.passed = true
	default:
		g.lastAside = max(g.lastAside, k)
		g.owner.lane(k.Lane()).remember(k, shareAmong(min(d.owned, len(r.queue.receivers))))
		d.call(g.owner)
	}
}

func (r *receiver) owns(ref *index.Ref) bool {
	g := r.queue.balancer.group(ref.Group)
	return g != nil && g.owner == r
}

func (d *balancer) call(r *receiver) {
	if !r.called {
		r.called = true
		d.called = append(d.called, r)
	}
}

// serveOwner delivers what has been put aside for a receiver, out of turn.
func (ds *dispatcher) serveOwner(r *receiver) finding {
	found := wanted
	for found == wanted && !r.gone && r.hasAside() && r.ready() {
		found = ds.offer(r)
	}
	return found
}

func (r *receiver) hasAside() bool {
	for i := range r.lanes {
		if len(r.lanes[i].again) > 0 || r.lanes[i].key != noScan {
			return true
		}
	}
	return false
}

// nextAside finds the next message that may have been put aside for a receiver. If there were too many to remember, it
// looks for them, as far as its pool has come.
func (r *receiver) nextAside(lane *index.Lane, pooled *laneCursor) (*laneCursor, *index.Page, index.Key) {
	own := r.lane(lane.Number)
	p, k := own.next(lane)
	if p == nil || own.key >= pooled.key {
		own.key = noScan
		p, k = own.next(lane)
	}
	return own, p, k
}

// assignGroup follows the delivery of a message that has a group.
func (ds *dispatcher) assignGroup(ref *index.Ref, k index.Key, r *receiver) {
	q, d := r.queue, r.queue.balancer
	g := d.group(ref.Group)
	if g != nil && (g.owner != r || ref.Flags&index.EndsGroup != 0) {
		g.owner.groups--
		d.owned--
		delete(d.groups, ref.Group)
		if g.passed || g.lastAside > k {
			d.rewind()
			ds.agenda.wake(q)
		}
		g = nil
	}
	if g != nil || ref.Flags&index.EndsGroup != 0 {
		return
	}
	r.groups++
	d.owned++
	put(&d.groups, ref.Group, &group{owner: r})
	if int64(len(d.groups)) > maxGroups+q.held {
		busy := map[uint64]bool{}
		for p, k := range q.heldMessages {
			busy[p.Ref(k).Group] = true
		}
		d.releaseGroups(busy)
		ds.agenda.wake(q)
	}
}

// releaseGroups frees all groups but some for any consumer to take, also those who have passed them by.
func (d *balancer) releaseGroups(but map[uint64]bool) {
	maps.DeleteFunc(d.groups, func(hash uint64, g *group) bool {
		if !but[hash] && !g.owner.gone {
			g.owner.groups--
			d.owned--
		}
		return !but[hash] || g.owner.gone
	})
	d.rewind()
}

// disown frees the groups of a receiver that has gone. Their entries go when they are next needed.
func (d *balancer) disown(r *receiver) {
	if r.groups == 0 {
		return
	}
	d.owned -= r.groups
	if d.owned == 0 {
		d.groups = nil
	}
	d.rewind()
}
