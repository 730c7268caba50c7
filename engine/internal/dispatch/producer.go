package dispatch

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/audit"
)

// producer sends to a fixed list of destinations.
type producer struct {
	registration
	id         uint64
	own        link.OwnID
	connection *connection
	addresses  []message.Address
	carried    []message.Address // the addresses that it sends to through this shard

	outlets    []outlet    // the destinations that it carries
	direct     []placement // one for each of them that passes no copies on
	targets    []*queue    // each outlet, followed by those that it passes copies on to
	targetedAt uint64
	vanished   int64 // how many of its temporary destinations have gone
	statistics bool
	blocked    bool
	unsecured  bool
}

// producers registers the clients' producers and takes their messages.
type producers struct {
	*term
	auditor       *auditor
	advisor       *advisor
	cache         *cache
	connections   *connections
	directory     *directory
	disk          *diskGuard
	duplicates    *duplicates
	edges         *edges
	limits        *limits
	mover         *mover
	scheduler     *scheduler
	senders       *senders
	settings      *settings
	site          site
	statistics    *statistics
	store         *store
	subscriptions *subscriptions
	topics        *topics
	tracer        *tracer
	transactions  *transactions
	votes         *votes

	placements []placement             // Its room is used again for each message.
	counts     map[message.Address]int // how many producers name each address
	sending    message.Message         // Decoding into it allocates nothing.
}

// count is the number of producers that name an address.
func (ps *producers) count(address message.Address) int { return ps.counts[address] }

func (p *producer) key() string { return catalogKey(keyProducer, p.connection.edge.id, p.id) }

func (ps *producers) open(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Producer](c.Data)
	if err != nil {
		return invalid(err)
	}
	conn, refusal := ps.connections.owner(e, info.Connection)
	if refusal == nil {
		refusal = ps.auditor.noteRefusal(conn, audit.Send, info.Targets, ps.site.admitProducer(conn, info.Targets))
	}
	if refusal != nil {
		return refusal
	}
	p := ps.add(conn, c.ID, ps.connections.register(c.Data), info)
	ps.log.Set(p.key(), p.encode(0))
	for _, address := range p.addresses {
		if !p.statistics {
			ps.declareRoute(address)
			ps.site.declare(address, conn)
			ps.advisor.producerChanged(p, address, false)
		}
	}
	return nil
}

func (ps *producers) add(conn *connection, id uint64, r registration, info link.Producer) *producer {
	r.payload = slices.Clone(r.payload)
	p := &producer{registration: r, id: id, own: info.Own, connection: conn, addresses: distinct(info.Targets)}
	p.statistics = p.addresses[0].IsStatistics()
	p.carried = p.addresses
	if info.Routed {
		p.carried = info.Carried
	}
	conn.edge.producers[id] = p
	put(&conn.producers, id, p)
	for _, address := range p.addresses {
		tally(&ps.counts, address, 1)
	}
	return p
}

func (ps *producers) close(p *producer) {
	conn := p.connection
	if p.unsecured {
		ps.secure(conn)
	}
	delete(conn.producers, p.id)
	delete(conn.edge.producers, p.id)
	conn.edge.lastProducer = nil
	ps.log.Unset(p.key())
	ps.mover.wakeAll()
	for _, address := range p.addresses {
		tally(&ps.counts, address, -1)
		if !p.statistics {
			ps.advisor.producerChanged(p, address, true)
		}
	}
}

func distinct(addresses []message.Address) []message.Address {
	if len(addresses) < 2 {
		return addresses
	}
	seen := map[message.Address]bool{}
	return slices.DeleteFunc(addresses, func(a message.Address) bool {
		repeated := seen[a]
		seen[a] = true
		return repeated
	})
}

func (ps *producers) recover(id uint64, value []byte) error {
	r, blocked, info, err := recoverRegistration[link.Producer](ps.connections, value)
	conn := ps.connections.find(info.Connection)
	if err != nil || conn == nil {
		return errors.Join(err, errDangling)
	}
	ps.add(conn, id, r, info).blocked = blocked != 0
	return nil
}
