package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// locate makes a producer carry the targets that this shard takes messages for, and says where the rest are.
func (ps *producers) locate(p *producer, c *link.Command) {
	var locations link.Locations
	var carried []message.Address
	for _, address := range p.addresses {
		shard := ps.site.locate(p, address)
		locations = append(locations, shard)
		if shard == ps.Shard {
			carried = append(carried, address)
		}
	}
	ps.carry(p, carried)
	ps.edges.answer(p.connection.edge, c, 0, link.Encode(locations))
}

func (ps *producers) carry(p *producer, addresses []message.Address) {
	if p.unsecured {
		ps.secure(p.connection)
	}
	if !slices.Equal(p.carried, addresses) {
		// The edge keeps the messages that were turned away in order.
		p.carried = addresses
		p.targetedAt = 0
		p.blocked = false
		p.payload = link.Encode(link.Producer{Connection: p.connection.id, Own: p.own, Targets: p.addresses, Routed: true, Carried: addresses})
		ps.log.Set(p.key(), p.encode(0))
		ps.mover.wakeAll()
	}
}

// redirectProducers asks the producers that send to a queue through this shard to locate it again, and reports
// whether there were any.
func (ps *producers) redirectProducers(d *queue) (found bool) {
	if ps.counts[d.address] == 0 {
		return false
	}
	for _, e := range ps.edges.all() {
		var ids []uint64
		for id, p := range e.producers {
			if slices.Contains(p.carried, d.address) {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
		for _, id := range ids {
			found = true
			if ps.now >= d.redirectedAt+tickEvery {
				ps.tell(e, link.Event{Kind: link.Elsewhere, ID: id})
			}
		}
	}
	if found && ps.now >= d.redirectedAt+tickEvery {
		d.redirectedAt = ps.now
	}
	return found
}

// release reports whether a destination can be removed as far as its producers go. If not, it asks them to let go of
// it, because it may next be made on another shard.
func (ps *producers) release(d *queue) bool {
	if !ps.settings.sharded() || !isPlaced(d.address) {
		return true
	}
	return !ps.redirectProducers(d) && ps.edges.allBack()
}
