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

func (l *Leader) openConnection(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Connection](c.Data)
	if err != nil {
		return invalid(err)
	}
	id := message.ConnectionID(c.ID)
	if l.connections[id] != nil {
		return link.Errorf(link.InUse, "connection id %s is taken: connect again", id)
	}
	// A sole holder is always the only one, so the first speaks for all.
	if holders := l.clientIDs[info.ClientID]; len(holders) > 0 && (info.Sole || holders[0].Sole) {
		return link.Errorf(link.ClientIDInUse, "client id %q is in use by a connection from %s: close that one, or pick another id",
			info.ClientID, holders[0].Peer)
	}
	conn := l.addConnection(e, id, l.register(c.Data), info)
	l.log.Set(catalogKey(keyConnection, e.id, c.ID), conn.encode(0))
	l.advise(conn.openNotice())
	return nil
}

func (l *Leader) addConnection(e *edge, id message.ConnectionID, r registration, info link.Connection) *connection {
	r.payload = slices.Clone(r.payload)
	conn := &connection{Connection: info, registration: r, id: id, edge: e}
	l.connections[id], e.connections[conn] = conn, struct{}{}
	if info.ClientID != "" {
		l.clientIDs[info.ClientID] = append(l.clientIDs[info.ClientID], conn)
	}
	return conn
}

// closeProducers reports whether it has closed them all.
func (l *Leader) closeProducers(conn *connection) bool {
	if conn.closing == nil {
		conn.closing = sortedValues(conn.producers)
	}
	for ; len(conn.closing) > 0 && l.hasRoom(); conn.closing = conn.closing[1:] {
		l.closeProducer(conn.closing[0])
	}
	return len(conn.closing) == 0
}

// closeConnection returns, unmarked, whatever its consumers still hold.
func (l *Leader) closeConnection(conn *connection, reason string) {
	consumers := sortedValues(conn.consumers)
	l.returnHeld(consumers, link.Unsent, false)
	for _, c := range consumers {
		l.closeConsumer(c)
	}
	for _, p := range sortedValues(conn.producers) {
		l.closeProducer(p)
	}
	l.releaseNames(conn)
	delete(l.connections, conn.id)
	delete(conn.edge.connections, conn)
	l.log.Unset(catalogKey(keyConnection, conn.edge.id, uint64(conn.id)))
	l.advise(conn.closeNotice(reason))
}

func (l *Leader) releaseNames(conn *connection) {
	for _, q := range sortedValues(conn.temporaries) {
		l.removeDestination(q)
	}
	l.clientIDs[conn.ClientID] = without(l.clientIDs[conn.ClientID], conn)
	if len(l.clientIDs[conn.ClientID]) == 0 {
		delete(l.clientIDs, conn.ClientID)
	}
}

// vacate lets a client come back while its last connection's sends still wait for room.
func (l *Leader) vacate(conn *connection) {
	l.releaseNames(conn)
	conn.ClientID, conn.Sole = "", false
	conn.payload = link.Encode(conn.Connection)
	l.log.Set(catalogKey(keyConnection, conn.edge.id, uint64(conn.id)), conn.encode(0))
}

func (l *Leader) createTemporary(conn *connection, address message.Address) *link.Error {
	if err := address.Check(); err != nil {
		return invalid(err)
	}
	if !address.IsTemporary() || l.destinations[address] != nil {
		return link.Errorf(link.Invalid, "%q is not a new temporary destination", address)
	}
	if refusal := l.checkRoomFor([]message.Address{address}); refusal != nil {
		return refusal
	}
	l.createDestination(address, conn)
	return nil
}

// owner finds the connection that a command speaks for.
func (l *Leader) owner(e *edge, id message.ConnectionID) (*connection, *link.Error) {
	if conn := l.connections[id]; conn != nil && conn.edge == e {
		return conn, nil
	}
	return nil, link.Errorf(link.NotFound, "connection %s is not open", id)
}

func (l *Leader) connectionsInOrder() []*connection {
	return sortedBy(maps.Values(l.connections), func(c *connection) uint64 { return c.order })
}
