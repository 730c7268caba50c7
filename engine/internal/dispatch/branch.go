package dispatch

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	// keptBranches is how many ended branches home remembers, so that it knows a repeated command for one.
	keptBranches = 4096
	// maxBranchParts bounds the record of a branch, which is logged again with each new part.
	maxBranchParts = 256
)

// branches keeps the XA branches at home. A branch is a list of ordinary transactions that are prepared on every
// shard, and that one decision ends together. Package link has the rules.
type branches struct {
	*term
	connections  *connections
	couriers     *couriers
	edges        *edges
	settings     *settings
	transactions *transactions

	byXID      map[link.XID]*branch
	unresolved int       // how many are open or prepared
	ended      []*branch // oldest first
}

// branch is stored in the catalogue as JSON, under its XID.
type branch struct {
	xid link.XID
	// Stage is open until the transaction manager prepares the branch. It is never failed.
	Stage    stage        `json:"stage"`
	Since    int64        `json:"since"` // when it reached that stage
	User     string       `json:"user,omitempty"`
	ClientID string       `json:"clientId,omitempty"`
	Parts    []branchPart `json:"parts"`
	// Interrupted says that it was rolled back without its transaction manager, which may still be adding to it.
	Interrupted bool `json:"interrupted,omitempty"`

	// announced has, for each other shard, a key before which that shard's courier has the decision.
	announced map[link.ShardID]index.Key
}

// branchPart is the work that one connection did between a start and an end.
type branchPart struct {
	Edge       uint64               `json:"edge"`
	Tx         uint64               `json:"tx"`
	Connection message.ConnectionID `json:"connection"`
	Session    string               `json:"session,omitempty"`
	Shards     []link.ShardID       `json:"shards,omitempty"` // other than home
	Empty      bool                 `json:"empty,omitempty"`
}

func (p *branchPart) name() transactionName { return transactionName{p.Edge, p.Tx} }

// resumedBy reports whether a connection is the part's client, which has since connected again.
func (p *branchPart) resumedBy(conn *connection) bool {
	return p.Session != "" && p.Session == conn.Session && p.Connection != conn.id
}

func (b *branch) over() bool { return b.Stage >= committed }

func branchKey(xid link.XID) string { return catalogKey(keyBranch) + string(xid) }

// execute acts on one of the commands for XA.
func (bs *branches) execute(e *edge, c *link.Command) *link.Error {
	conn, refusal := bs.connections.owner(e, message.ConnectionID(c.ID))
	if refusal == nil && c.Op == link.Recover {
		bs.answerRecover(conn, c)
		return nil
	}
	info, err := link.Decode[link.Branch](c.Data)
	if err == nil {
		_, _, _, err = info.XID.Parts()
	}
	if err != nil {
		refusal = cmp.Or(refusal, invalid(err))
	}
	b := bs.byXID[info.XID]
	if refusal == nil && b != nil && !bs.mayResolve(conn, b) {
		refusal = link.Errorf(link.Forbidden, "transaction %s belongs to another user: log in as that user, or as an admin", info.XID)
	}
	switch {
	case refusal != nil:
		if c.Op == link.EndBranch {
			bs.finishPart(transactionName{e.id, c.Tx}, info.Shards, abortedWith(c.Outcome))
		}
		return refusal
	case c.Op == link.EndBranch:
		return bs.end(conn, bs.transactions.provide(e, c.Tx), c, info)
	case b == nil:
		return noSuchBranch(info.XID)
	case c.Op == link.PrepareBranch:
		return bs.prepare(b)
	case c.Op == link.RollbackBranch:
		refusal = bs.decide(b, abortedWith(link.Fail), conn.id, c.Outcome)
	case b.Stage == open && !info.OnePhase:
		return link.Errorf(link.Invalid, "transaction %s has not been prepared: prepare it, or commit it in one phase", b.xid)
	default:
		refusal = bs.decide(b, status{stage: committed}, 0, 0)
	}
	if refusal == nil && !bs.resolved(b) {
		return later
	}
	return refusal
}

func noSuchBranch(xid link.XID) *link.Error {
	return link.Errorf(link.NotFound, "there is no transaction %.300s: `sluice transactions` lists those in doubt", xid)
}

func (bs *branches) mayResolve(conn *connection, b *branch) bool {
	return conn.User == b.User || bs.settings.rightsOf(conn).Has(access.Administer)
}

// end makes a transaction a part of a branch. If the transaction cannot commit, neither can the branch.
func (bs *branches) end(conn *connection, tx *transaction, c *link.Command, info link.Branch) *link.Error {
	b := bs.byXID[info.XID]
	repeat, refusal := b.admit(conn)
	if !repeat && refusal == nil && (b == nil || b.over()) {
		refusal = bs.checkRoom(conn)
	}
	switch {
	case repeat || refusal != nil:
	case info.Failed:
		refusal = link.Errorf(link.RolledBack, "transaction %s has been rolled back, because some of its work failed", info.XID)
	default:
		refusal = bs.transactions.promise(conn.edge, c, prepared, bs.spreadOf(b, tx, c, info))
	}
	if refusal != nil && refusal.Code == link.Blocked {
		return refusal
	}
	part := branchPart{Edge: conn.edge.id, Tx: c.Tx, Connection: conn.id, Session: conn.Session, Shards: info.Shards, Empty: info.Empty}
	if repeat || refusal != nil {
		bs.finishPart(tx.transactionName(), part.Shards, abortedWith(c.Outcome))
		part.Shards = nil
	}
	if repeat || b != nil && b.Stage == prepared {
		return refusal
	}
	if b == nil || b.over() && (refusal == nil || !b.Interrupted) {
		b = &branch{xid: info.XID, Since: bs.now, User: conn.User, ClientID: conn.ClientID}
		put(&bs.byXID, b.xid, b)
		bs.unresolved++
	}
	if refusal != nil && b.Stage == open {
		bs.abandon(b)
	}
	if len(b.Parts) <= maxBranchParts { // A refused part is listed too, so that a replay without it is refused.
		b.Parts = append(b.Parts, part)
		bs.enlist(b, &part)
		bs.save(b)
	}
	return refusal
}

// checkRoom refuses a new branch if too many await their decision. A connection may leave half of those unprepared.
func (bs *branches) checkRoom(conn *connection) *link.Error {
	switch {
	case bs.MaxBranches == 0:
	case len(conn.openBranches) >= bs.MaxBranches/2:
		return link.Errorf(link.OverLimit, "the connection has ended %d XA branches without preparing them: commit or roll back some", len(conn.openBranches))
	case bs.unresolved >= bs.MaxBranches:
		return link.Errorf(link.OverLimit, "%d XA branches await their decision: resolve those that `sluice transactions` lists, or raise max-memory", bs.unresolved)
	}
	return nil
}

// spreadOf describes a new part of a branch, which is nil for a new XID. Any part may come to share its fate with one on
// another shard.
func (bs *branches) spreadOf(b *branch, tx *transaction, c *link.Command, info link.Branch) spread {
	if !bs.settings.sharded() {
		return spread{}
	}
	s := spread{stamp: cmp.Or(c.Count, uint64(bs.now)), shards: append([]link.ShardID{link.Home}, info.Shards...), first: tx.transactionName()}
	if b != nil && !b.over() && len(b.Parts) > 0 {
		s.first = b.Parts[0].name()
	}
	return s
}

// admit decides whether a connection may add work under a branch's XID, and whether that only repeats work which the
// branch has. The branch is nil for a new XID, and the XID of one that is over may be used again.
func (b *branch) admit(conn *connection) (repeat bool, refusal *link.Error) {
	if b == nil {
		return false, nil
	}
	resumed := 0
	for _, p := range b.Parts {
		resumed += int(number(p.resumedBy(conn)))
	}
	switch {
	case b.Stage == open && len(b.Parts) >= maxBranchParts:
		return false, link.Errorf(link.OverLimit, "transaction %s has been started and ended %d times, which is the limit: commit sooner", b.xid, maxBranchParts)
	case (b.Stage == prepared || b.Stage == committed) && resumed > 0:
		return true, nil
	case b.Stage == prepared:
		return false, link.Errorf(link.InUse, "transaction %s is prepared, and takes no more work: use another XID", b.xid)
	case b.Interrupted && resumed < len(b.Parts): // Some of the work that was rolled back would be missing.
		return false, b.rolledBack()
	}
	return false, nil
}

// enlist links a part's transaction and connection to their branch.
func (bs *branches) enlist(b *branch, p *branchPart) {
	if tx := bs.transactions.find(p.name()); tx != nil {
		tx.inBranch = true
	}
	if conn := bs.connections.find(p.Connection); conn != nil && b.Stage == open {
		put(&conn.openBranches, b.xid, b)
	}
}

func (b *branch) rolledBack() *link.Error {
	if b.Interrupted {
		return link.Errorf(link.RolledBack, "transaction %s was rolled back by an operator, or because some of its work was refused or lost its connection", b.xid)
	}
	return link.Errorf(link.RolledBack, "transaction %s has been rolled back", b.xid)
}

func (bs *branches) prepare(b *branch) *link.Error {
	switch b.Stage {
	case aborted:
		return b.rolledBack()
	case open:
		if !slices.ContainsFunc(b.Parts, func(p branchPart) bool { return !p.Empty }) {
			return cmp.Or(bs.decide(b, status{stage: committed}, 0, 0), link.Errorf(link.Committed, "transaction %s had no work", b.xid))
		}
		bs.setStage(b, prepared)
	default:
	}
	return nil
}

func (bs *branches) setStage(b *branch, s stage) {
	b.Stage = s
	b.Since = bs.now
	for _, p := range b.Parts {
		if conn := bs.connections.find(p.Connection); conn != nil {
			delete(conn.openBranches, b.xid)
		}
	}
	bs.save(b)
}

func (bs *branches) save(b *branch) {
	record, _ := json.Marshal(b) // Plain strings and numbers cannot fail to encode.
	bs.log.Set(branchKey(b.xid), record)
}

// decide ends a branch, or checks that it has ended in the same way. In a rollback, the deliveries of connection
// asker get their own outcome.
func (bs *branches) decide(b *branch, decision status, asker message.ConnectionID, own link.Outcome) *link.Error {
	switch b.Stage {
	case decision.stage:
		return nil
	case aborted:
		return b.rolledBack()
	case committed:
		return link.Errorf(link.Committed, "transaction %s has been committed", b.xid)
	default:
	}
	bs.setStage(b, decision.stage)
	bs.unresolved--
	for _, p := range b.Parts {
		if p.Connection == asker {
			bs.finishPart(p.name(), p.Shards, abortedWith(own))
		} else {
			bs.finishPart(p.name(), p.Shards, decision)
		}
	}
	bs.ended = append(bs.ended, b)
	for ; len(bs.ended) > keptBranches; bs.ended = dropFirst(bs.ended, 1) {
		if old := bs.ended[0]; bs.byXID[old.xid] == old {
			delete(bs.byXID, old.xid)
			bs.log.Unset(branchKey(old.xid))
		}
	}
	return nil
}

// finishPart carries a decision out at home, and tells the other shards and the edge of it.
func (bs *branches) finishPart(name transactionName, shards []link.ShardID, decision status) {
	if tx := bs.transactions.find(name); tx != nil {
		bs.transactions.conclude(tx, decision)
	}
	for _, shard := range shards {
		bs.transactions.announce(shard, opBranchDecision, name, decision)
	}
	if e := bs.edges.find(name.edge); e != nil {
		code := link.RolledBack
		if decision.stage == committed {
			code = link.Committed
		}
		bs.tell(e, link.Event{Kind: link.Concluded, ID: name.number, Code: code})
	}
}

// resolved reports whether every shard has carried out the decision on a branch.
func (bs *branches) resolved(b *branch) bool {
	resolved := true
	for _, p := range b.Parts {
		resolved = resolved && bs.transactions.find(p.name()) == nil
		for _, shard := range p.Shards {
			if _, known := b.announced[shard]; !known {
				put(&b.announced, shard, bs.couriers.end(shard))
			}
			resolved = resolved && bs.couriers.hasDelivered(shard, b.announced[shard])
		}
	}
	return resolved
}

// interrupt rolls back the branches that an ending connection has worked on, and that are not prepared.
func (bs *branches) interrupt(conn *connection) {
	for _, b := range sortedValues(conn.openBranches) {
		bs.abandon(b)
	}
}

// abandon rolls back a branch that is open.
func (bs *branches) abandon(b *branch) {
	b.Interrupted = true
	_ = bs.decide(b, abortedWith(link.Abandon), 0, 0) // Only a branch that is over can refuse.
}

// resolveByHand commits or rolls back a prepared branch for an operator.
func (bs *branches) resolveByHand(xid link.XID, commit bool) *link.Error {
	b := bs.byXID[xid]
	if b == nil || b.Stage == open {
		return noSuchBranch(xid)
	}
	if b.Stage == prepared {
		bs.Log.Warn("an operator is resolving a transaction in doubt", "xid", xid, "commit", commit)
		b.Interrupted = !commit
	}
	if commit {
		return bs.decide(b, status{stage: committed}, 0, 0)
	}
	return bs.decide(b, abortedWith(link.Abandon), 0, 0)
}

// inDoubt lists the prepared branches in the order of their XIDs.
func (bs *branches) inDoubt() []*branch {
	return slices.DeleteFunc(sortedValues(bs.byXID), func(b *branch) bool { return b.Stage != prepared })
}

func (bs *branches) answerRecover(conn *connection, c *link.Command) {
	xids := link.XIDs{}
	for _, b := range bs.inDoubt() {
		if bs.mayResolve(conn, b) {
			xids = append(xids, b.xid)
		}
	}
	bs.edges.answer(conn.edge, c, 0, link.Encode(xids))
}

func (bs *branches) recover(key string, value []byte) error {
	b := &branch{xid: link.XID(key[1:])}
	if err := json.Unmarshal(value, b); err != nil {
		return err
	}
	put(&bs.byXID, b.xid, b)
	for i := range b.Parts {
		bs.enlist(b, &b.Parts[i])
	}
	if b.over() {
		at, _ := slices.BinarySearchFunc(bs.ended, b.Since, func(other *branch, since int64) int { return cmp.Compare(other.Since, since) })
		bs.ended = slices.Insert(bs.ended, at, b)
	} else {
		bs.unresolved++
	}
	return nil
}
