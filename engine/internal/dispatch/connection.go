package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// connection is a client, and the owner of its producers, consumers and temporary destinations.
type connection struct {
	link.Connection
	registration
	id   message.ConnectionID
	edge *edge

	producers   map[uint64]*producer
	consumers   map[uint64]*consumer
	temporaries map[uint64]*queue
	unsecured   []*producer      // those that may have loose messages waiting
	closing     []*producer      // those that its end has yet to close
	commits     []*blockedCommit // in the order in which they came
}

// connections has the clients of every edge, and knows who has which client id.
type connections struct {
	*term
	advisor   *advisor
	consumers *consumers
	directory *directory
	home      *home
	limits    *limits
	producers *producers
	settler   *settler

	byID      map[message.ConnectionID]*connection
	clientIDs map[string][]*connection
	lastOrder uint64 // that of the latest registration
}

// find returns an open connection, or nil.
func (cns *connections) find(id message.ConnectionID) *connection { return cns.byID[id] }

func (cns *connections) count() int { return len(cns.byID) }

// all lists the connections in no particular order.
func (cns *connections) all() []*connection { return values(cns.byID) }

func (cns *connections) open(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Connection](c.Data)
	if err != nil {
		return invalid(err)
	}
	id := message.ConnectionID(c.ID)
	if cns.byID[id] != nil {
		return link.Errorf(link.InUse, "connection id %s is taken: connect again", id)
	}
	// A sole holder is always the only one, so the first speaks for all.
	if holders := cns.clientIDs[info.ClientID]; len(holders) > 0 && (info.Sole || holders[0].Sole) {
		return link.Errorf(link.ClientIDInUse, "client id %q is in use by a connection from %s: close that one, or pick another id",
			info.ClientID, holders[0].Peer)
	}
	conn := cns.add(e, id, cns.register(c.Data), info)
	cns.log.Set(catalogKey(keyConnection, e.id, c.ID), conn.encode(0))
	cns.advisor.advise(conn.openNotice())
	return nil
}

func (cns *connections) add(e *edge, id message.ConnectionID, r registration, info link.Connection) *connection {
	r.payload = slices.Clone(r.payload)
	conn := &connection{Connection: info, registration: r, id: id, edge: e}
	put(&cns.byID, id, conn)
	e.connections[conn] = struct{}{}
	if info.ClientID != "" {
		put(&cns.clientIDs, info.ClientID, append(cns.clientIDs[info.ClientID], conn))
	}
	return conn
}

// closeProducers reports whether it has closed them all.
func (cns *connections) closeProducers(conn *connection) bool {
	if conn.closing == nil {
		conn.closing = sortedValues(conn.producers)
	}
	for ; len(conn.closing) > 0 && cns.hasRoom(); conn.closing = conn.closing[1:] {
		cns.producers.close(conn.closing[0])
	}
	return len(conn.closing) == 0
}

// close returns, unmarked, whatever its consumers still hold.
func (cns *connections) close(conn *connection, reason string) {
	consumers := sortedValues(conn.consumers)
	cns.settler.returnHeld(consumers, link.Unsent, false)
	for _, c := range consumers {
		cns.consumers.close(c)
	}
	for _, p := range sortedValues(conn.producers) {
		cns.producers.close(p)
	}
	cns.releaseNames(conn)
	delete(cns.byID, conn.id)
	delete(conn.edge.connections, conn)
	cns.log.Unset(catalogKey(keyConnection, conn.edge.id, uint64(conn.id)))
	cns.advisor.advise(conn.closeNotice(reason))
}

func (cns *connections) releaseNames(conn *connection) {
	for _, q := range sortedValues(conn.temporaries) {
		cns.directory.remove(q)
	}
	unlist(cns.clientIDs, conn.ClientID, conn)
}

// vacate lets a client come back while its last connection's sends still wait for room.
func (cns *connections) vacate(conn *connection) {
	cns.releaseNames(conn)
	conn.ClientID, conn.Sole = "", false
	conn.payload = link.Encode(conn.Connection)
	cns.log.Set(catalogKey(keyConnection, conn.edge.id, uint64(conn.id)), conn.encode(0))
}

func (cns *connections) createTemporary(conn *connection, address message.Address) *link.Error {
	if err := address.Check(); err != nil {
		return invalid(err)
	}
	if !address.IsTemporary() || cns.directory.find(address) != nil {
		return link.Errorf(link.Invalid, "%q is not a new temporary destination", address)
	}
	if refusal := cns.limits.checkRoomFor([]message.Address{address}); refusal != nil {
		return refusal
	}
	cns.home.add(address, conn)
	return nil
}

// owner finds the connection that a command speaks for.
func (cns *connections) owner(e *edge, id message.ConnectionID) (*connection, *link.Error) {
	if conn := cns.byID[id]; conn != nil && conn.edge == e {
		return conn, nil
	}
	return nil, link.Errorf(link.NotFound, "connection %s is not open", id)
}

func (cns *connections) inOrder() []*connection {
	return sortedBy(maps.Values(cns.byID), func(c *connection) uint64 { return c.order })
}

func (cns *connections) recover(e *edge, id message.ConnectionID, value []byte) error {
	r, _, info, err := recoverRegistration[link.Connection](cns, value)
	cns.add(e, id, r, info)
	return err
}

// recoverTemporaries gives the inherited temporary destinations back to their connections.
func (cns *connections) recoverTemporaries() {
	for _, d := range cns.directory.all() {
		if owner := cns.byID[d.creator]; owner != nil && d.address.IsTemporary() {
			put(&owner.temporaries, d.ID, d)
		}
	}
}
