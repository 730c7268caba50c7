package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/seglog"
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
	unsecured   []*producer      // the producers whose unlogged messages may still be waiting
	closing     []*producer      // the producers that its CloseConnection has yet to close
	commits     []*blockedCommit // its blocked commits, in the order in which they came
	// openBranches has the XA branches that it has worked on, and that are not prepared.
	openBranches   map[link.XID]*branch
	throttledUntil int64 // Topic subscribers are behind with its messages until then.

	awaits seglog.Pos // None of its commands is answered early until this byte is committed.
	closed bool
}

// connections has the clients of every edge, and knows who has which client id.
type connections struct {
	*term
	advisor   *advisor
	branches  *branches
	consumers *consumers
	directory *directory
	early     *early
	edges     *edges
	home      *home
	limits    *limits
	producers *producers
	settings  *settings
	settler   *settler

	byID      map[message.ConnectionID]*connection
	clientIDs map[string][]*connection
	lastOrder uint64 // the order of the latest registration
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
	vacated := cns.byID[id]
	if vacated != nil && (vacated.edge != e || vacated.ClientID != "" && cns.atHome()) {
		return link.Errorf(link.InUse, "connection id %s is taken: connect again", id)
	}
	if cns.atHome() && mayHaveRival(&info) && !cns.edges.allBack() {
		return link.Errorf(link.Blocked, "a new leader has yet to learn whether client id %q is in use", info.ClientID)
	}
	for _, old := range cns.clientIDs[info.ClientID] {
		if info.Session != "" && old.Session == info.Session && old.User == info.User && old.Verified == info.Verified && c.Flags&link.Early == 0 {
			cns.tell(old.edge, link.Event{Kind: link.Evicted, ID: uint64(old.id), Code: link.ClientIDInUse, Data: []byte("its client has connected again")})
			return link.Errorf(link.Blocked, "the client's last connection, from %s, has yet to close", old.Peer)
		}
	}
	// A sole holder is always the only one, so the first speaks for all.
	if holders := cns.clientIDs[info.ClientID]; len(holders) > 0 && (info.Sole || holders[0].Sole) {
		return link.Errorf(link.ClientIDInUse, "client id %q is in use by a connection from %s: close that one, or pick another id",
			info.ClientID, holders[0].Peer)
	}
	if vacated != nil {
		cns.advisor.advise(vacated.closeNotice("logged out"))
	}
	conn := cns.add(e, id, cns.register(c.Data), info)
	cns.log.Set(catalogKey(keyConnection, e.id, c.ID), conn.encode(0))
	cns.advisor.advise(conn.openNotice())
	return nil
}

// add registers a connection, or describes one anew that has been vacated.
func (cns *connections) add(e *edge, id message.ConnectionID, r registration, info link.Connection) *connection {
	r.payload = slices.Clone(r.payload)
	conn := cns.byID[id]
	if conn == nil {
		conn = &connection{id: id, edge: e}
	} else {
		r.order = conn.order // It must still be recovered before the producers that it has left.
	}
	conn.Connection, conn.registration = info, r
	put(&cns.byID, id, conn)
	e.connections[conn] = struct{}{}
	if info.ClientID != "" && cns.atHome() { // The other shards only show it.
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
	conn.closed = true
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
	cns.early.noteFreed(clientClaim{conn.ClientID, conn.Sole})
	cns.advisor.advise(conn.closeNotice(reason))
}

// releaseNames frees what its client needs in order to connect again.
func (cns *connections) releaseNames(conn *connection) {
	cns.branches.interrupt(conn)
	for _, q := range sortedValues(conn.temporaries) {
		cns.directory.remove(q)
	}
	unlist(cns.clientIDs, conn.ClientID, conn)
}

// vacate lets a client come back while its last connection's sends still wait for room.
func (cns *connections) vacate(conn *connection) {
	cns.releaseNames(conn)
	freed := clientClaim{conn.ClientID, conn.Sole}
	conn.ClientID = ""
	conn.Sole = false
	conn.payload = link.Encode(conn.Connection)
	cns.log.Set(catalogKey(keyConnection, conn.edge.id, uint64(conn.id)), conn.encode(0))
	cns.early.noteFreed(freed)
}

func (cns *connections) createTemporary(conn *connection, c *link.Command) *link.Error {
	address := message.Address(c.Data)
	if err := address.Check(); err != nil {
		return invalid(err)
	}
	d := cns.directory.find(address)
	if d != nil && conn.temporaries[d.ID] == d {
		return nil
	}
	if !address.IsTemporary() || d != nil {
		return link.Errorf(link.Invalid, "%q is not a new temporary destination", address)
	}
	if refusal := cns.limits.checkRoomFor([]message.Address{address}); refusal != nil && c.Flags&link.Early == 0 {
		return refusal
	}
	cns.home.add(address, conn)
	return nil
}

// deleteTemporary deletes a temporary destination for its owner.
func (cns *connections) deleteTemporary(conn *connection, address message.Address) {
	if d := cns.directory.find(address); d != nil && address.IsTemporary() && d.creator == conn.id {
		cns.directory.remove(d)
	}
}

// throttle asks a connection to publish nothing to topics for some milliseconds.
func (cns *connections) throttle(id message.ConnectionID, duration uint64) {
	if conn := cns.byID[id]; conn != nil {
		conn.throttledUntil = cns.now + int64(duration)
		cns.tell(conn.edge, link.Event{Kind: link.Throttled, ID: uint64(id), Count: duration})
	}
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
